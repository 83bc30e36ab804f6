"""The error of each token counter against o200k_base."""

import os
from pathlib import Path

import tiktoken
from langchain_core.messages import HumanMessage
from langchain_core.messages.utils import count_tokens_approximately

from benchmarks.tables import header, row
from langchain_middlewares._core.view.tokens import count_messages, estimate
from tests._core.token_samples import token_samples


def main():
    header("Text", "Tokens", "LangChain", "Ours", "Ours with no vocabulary")
    for kind, text in token_samples(Path(os.environ["TEST_DATA_DIR"])).items():
        truth = len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))
        message = [HumanMessage(text)]
        counts = count_tokens_approximately(message), count_messages(message), estimate(text)
        row(kind, f"{truth:,}", *(f"{count / truth - 1:+.1%}" for count in counts))


if __name__ == "__main__":
    main()
