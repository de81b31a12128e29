"""The Pygments lexer, which Pygments finds by its entry point."""

from collections.abc import Iterator
from typing import Any

from pygments.lexer import Lexer
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

_TOKENS = {
    "keyword": Keyword,
    "option": Keyword.Pseudo,
    "function": Name.Function,
    "name": Name,
    "number": Number,
    "text": String,
    "operator": Operator,
    "punctuation": Punctuation,
    "comment": Comment.Single,
}


class NnspecLexer(Lexer):
    name = "nnspec"
    aliases = ("nnspec", "nn")
    filenames = ("*.nn",)
    mimetypes = ("text/x-nnspec",)

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        from nnspec.language.highlighting import highlights  # Pygments loads every plug-in to find one

        offset = 0
        for start, end, kind in highlights(text):
            if offset < start:
                yield offset, Text, text[offset:start]
            yield start, _TOKENS[kind], text[start:end]
            offset = end
        if offset < len(text):
            yield offset, Text, text[offset:]
