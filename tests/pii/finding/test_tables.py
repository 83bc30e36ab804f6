"""One customer table, in the ways that people, spreadsheets and tools save it."""

import csv
import io
import json

import pytest

from tests.pii.finding.marked import remarked

HEADER = ["name", "phone", "ssn", "order_id", "note"]
ROWS = [
    ["«person|Ann Lee»", "«phone_number|4155550132»", "«us_ssn|536221234»", "4155550177", "new"],
    ["«person|Uzo Eze»", "«phone_number|2125550187»", "«us_ssn|219099999»", "123456789", "gift"],
    ["«person|Bo Lund»", "«phone_number|6465550143»", "«us_ssn|457555462»", "2125550100", "late"],
]
TABLE = [HEADER, *ROWS]


def saved(rows=TABLE, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


def joined(separator, left="", right="", rows=TABLE):
    return "".join(f"{left}{separator.join(row)}{right}\n" for row in rows)


def aligned(separator, rows=TABLE):
    def padded(cell):
        return cell + " " * (11 - len(cell.rpartition("|")[2].rstrip("»")))

    return joined(separator, rows=[list(map(padded, row)) for row in rows])


def under_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


def columns(*order):
    return [[row[index] for index in order] for row in TABLE]


def headed(*header):
    return saved([[*header, "order_id", "note"], *ROWS])


def with_note(note, **dialect):
    return saved([["note", *HEADER[:4]], *([note, *row[:4]] for row in ROWS)], **dialect)


def prefixed(prefix, order=(1, 2, 0, 3)):
    lines = saved(columns(*order)).splitlines(keepends=True)
    return "".join(prefix.format(number) + line for number, line in enumerate(lines, 1))


WAYS = {
    "commas": saved(),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "pipes": joined("|"),
    "comma and space": joined(", "),
    "spaces round commas": joined(" , "),
    "CRLF": saved(lineterminator="\r\n"),
    "CR": saved(lineterminator="\r"),
    "CR CR LF": saved(lineterminator="\r\r\n"),
    "no last line end": saved().rstrip(),
    "byte order mark": "\ufeff" + saved(columns(1, 0, 2)),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "single quotes": saved(quoting=csv.QUOTE_ALL, quotechar="'"),
    "trailing commas": joined(",", right=","),
    "empty first column": joined(",", left=","),
    "indented": joined(",", left="    "),
    "separator hint": "sep=;\n" + saved(delimiter=";"),
    "title": "Customers\n" + saved(),
    "padded title": "Customers,,,,\n" + saved(),
    "padded title and empty row": "Customer phone list,,,,\n,,,,\n" + saved(),
    "title and date": "Customers,,,,\nExported,2027-01-05,,,\n\n" + saved(),
    "comment": "# exported from the CRM\n" + saved(),
    "commented header": "# " + saved(),
    "empty lines first": "\n\n" + saved(),
    "empty line under the header": under_header(saved(), ""),
    "empty row": saved([*TABLE[:2], [""] * 5, *TABLE[2:]]),
    "empty line between all rows": saved(lineterminator="\n\n"),
    "section row": saved([*TABLE[:2], ["West"], *TABLE[2:]]),
    "header repeated": saved([*TABLE[:2], HEADER, *TABLE[2:]]),
    "totals": saved([*TABLE, ["", "", "", "3", "total"]]),
    "group headings above": saved([["Customer", "", "", "Order", ""], *TABLE]),
    "header in two rows": saved(
        [["Full", "Phone", "SSN", "Order"], ["name", "no", "", "id"], *ROWS]
    ),
    "row of types": saved([HEADER, ["text", "text", "text", "int", "text"], *ROWS]),
    "upper-case headings": headed("NAME", "PHONE", "SSN"),
    "spelled-out headings": headed("Full Name", "Phone Number", "Social Security Number"),
    "camel-case headings": headed("fullName", "mobilePhone", "customerSsn"),
    "headings with notes": headed("Name *", "Phone (mobile)", "SSN #"),
    "line break in a heading": headed("Full\nname", "Phone\nnumber", "SSN"),
    "Korean headings": headed("성명", "연락처", "SSN"),
    "whole floats": saved().replace("32»", "32.0»").replace("1234»", "1234.0»"),
    "thousands": saved(delimiter=";").replace("536221234", "536,221,234"),
    "dates as counts of days": "dob,order\n«birth_date|31879»,31880\n",
    "line break in a name": saved(quoting=csv.QUOTE_ALL).replace("Ann Lee", "Ann\nLee"),
    "marks round a name": saved().replace("Lee»", "Lee» ✅").replace("Eze»", "Eze»\0"),
    "kept as text": saved().replace("«phone", "'«phone"),
    "kept as a formula": saved().replace("«phone", '="«phone').replace("»,«us", '»",«us'),
    "comma in a cell": with_note("new, late"),
    "quote in a cell": with_note('the 5" one'),
    "line break in a cell": with_note("new\nlate"),
    "empty line in a cell": with_note("new\n\nlate"),
    "tab in a cell": with_note("new\tlate"),
    "tab in a cell between tabs": with_note("new\tlate", delimiter="\t"),
    "empty cells": with_note(""),
    "short rows": saved([HEADER, *(row[:3] for row in ROWS)]),
    "long rows": saved([HEADER, *([*row, "x"] for row in ROWS)]),
    "index column": saved([["", *HEADER], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "one column": saved(columns(1)),
    "one column and a comma": joined(",", right=",", rows=columns(2)),
    "grep": prefixed("data/customers.csv:"),
    "grep -n": prefixed("{}:"),
    "grep -Hn": prefixed("data/customers.csv:{}:"),
    "grep -A": prefixed("a.csv-{}-").replace("a.csv-1-", "a.csv:1:"),
    "grep -A, SSN first": prefixed("a.csv-{}-", (2, 1)),
    "cat -n": prefixed("{:6}\t"),
    "added in a diff": "@@ -0,0 +1,4 @@\n" + joined(",", left="+", rows=columns(3, 1, 2)),
    "quoted in a mail": joined(",", left="> ", rows=columns(1, 2, 3)),
    "code fence": f"Here it is:\n```csv\n{saved()}```\nThanks.",
    "inside JSON": json.dumps({"content": saved()}, ensure_ascii=False),
    "inside JSON, all quoted": json.dumps({"n": 3, "csv": saved(quoting=1)}, ensure_ascii=False),
    "inside a Python dict": str({"content": saved(columns(1, 0)).rstrip()}),
    "Markdown": under_header(joined(" | ", "| ", " |"), "|---|---|---|---|---|"),
    "psql": under_header(aligned(" | "), "+".join(["-" * 12] * 5)),
    "box drawing": under_header(joined(" │ ", "│ ", " │"), "├───┼───┼───┼───┼───┤"),
    "aligned": aligned("  "),
    "aligned with a rule": under_header(aligned("  "), "  ".join(["-" * 11] * 5)),
    "Python rows": joined("', '", "['", "']"),
    "after another table": "sku,price\nA1,4155550100\n\n" + saved(),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_personal_columns_and_no_others_are_found(way):
    assert remarked(WAYS[way]) == WAYS[way]
