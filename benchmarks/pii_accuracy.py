"""PII recall and precision by type, on the labelled texts in `$TEST_DATA_DIR/pii`."""

import json
import os
from collections import Counter, defaultdict
from pathlib import Path

from langchain.agents import middleware as langchain

from langchain_middlewares.pii import PIIMiddleware

LANGCHAIN_TYPES = {"email", "credit_card", "ip", "mac_address", "url"}
RECOGNIZERS = {
    "email": "Email",
    "credit_card": "CreditCard",
    "ip": "Ip",
    "mac_address": "MacAddress",
    "url": "Url",
    "phone_number": "Phone",
    "iban": "Iban",
    "us_ssn": "UsSsn",
    "kr_rrn": "KrRrn",
    "kr_frn": "KrFrn",
    "kr_brn": "KrBrn",
    "kr_passport": "KrPassport",
    "kr_driver_license": "KrDriverLicense",
}


def ours(types):
    return PIIMiddleware(types).detector


def built_in(types):
    detectors = [langchain.PIIMiddleware(name).detector for name in LANGCHAIN_TYPES & set(types)]
    return lambda text: [match for detector in detectors for match in detector(text)]


def stock_presidio(types):
    """Presidio's engine and recognizers, with no language model and the bundled suffix list."""
    import tldextract
    from presidio_analyzer import AnalyzerEngine, RecognizerRegistry, predefined_recognizers
    from presidio_analyzer.nlp_engine import NoOpNlpEngine

    extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)

    class OfflineEmail(predefined_recognizers.EmailRecognizer):
        def validate_result(self, pattern_text):
            return extract(pattern_text).fqdn != ""

    kinds = {**vars(predefined_recognizers), "EmailRecognizer": OfflineEmail}
    chosen = {t: kinds[f"{RECOGNIZERS[t]}Recognizer"](supported_language="en") for t in types}
    names = {source.supported_entities[0]: name for name, source in chosen.items()}
    engine = AnalyzerEngine(
        RecognizerRegistry(list(chosen.values())),
        NoOpNlpEngine([{"lang_code": "en", "model_name": ""}]),
    )
    return lambda text: [
        {"type": names[found.entity_type], "start": found.start, "end": found.end}
        for found in engine.analyze(text, "en")
    ]


def score(path, make_detector):
    """Count by type, and under "all". A span is right if it overlaps one of the same type."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    types = sorted({span[0] for row in rows for span in row["spans"]} - {"person"})
    detect, counts = make_detector(types), defaultdict(Counter)
    for row in rows:
        labelled = [span for span in row["spans"] if span[0] in types]
        found = [(match["type"], match["start"], match["end"]) for match in detect(row["text"])]
        for side, spans, others in (("labelled", labelled, found), ("found", found, labelled)):
            for name, start, end in spans:
                right = any(name == other and a < end and start < b for other, a, b in others)
                for key in (name, "all"):
                    counts[key].update({side: 1, f"{side} right": right})
    return {
        name: (
            counts[name]["labelled"],
            counts[name]["labelled right"] / counts[name]["labelled"],
            counts[name]["found right"] / (counts[name]["found"] or float("nan")),
        )
        for name in (*types, "all")
    }


def main():
    for path in sorted(Path(os.environ["TEST_DATA_DIR"], "pii").glob("*.jsonl")):
        scores = [score(path, make) for make in (ours, stock_presidio, built_in)]
        print(f"\n{path.stem}: recall / precision\n")
        print("| type | spans | here | stock Presidio | LangChain |\n|---|---|---|---|---|")
        for name, (spans, _, _) in scores[0].items():
            cells = [f"{s[name][1]:.3f} / {s[name][2]:.3f}".replace("nan", "-") for s in scores]
            print(f"| {name} | {spans} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
