"""How fast a model is written and loaded, in how much memory, and how soon the language server answers.

Run: python benchmarks/language.py. It needs the extra nnspec[lsp].
"""

import asyncio
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from lsprotocol import types
from measuring import best_seconds, peak_megabytes
from pygls.lsp.client import LanguageClient

from nnspec.ir.columns import Column, Pipeline
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Layer, Matrix, Network
from nnspec.ir.writer import write_model
from nnspec.language import load
from nnspec.maths.activations import SIGMOID

SPEC = Path(__file__).resolve().parent.parent / "specs" / "penguins.nn"


def model_of(sizes, members):
    generator = np.random.default_rng(0)

    def member():
        thetas = [generator.normal(0, 0.1, (units, fan_in + 1)) for fan_in, units in pairwise(sizes)]
        layers = tuple(Layer(len(theta), SIGMOID, Matrix(theta, "float32")) for theta in thetas)
        return Member(Network(sizes[0], layers, precision="float32"), 1 / members)

    inputs = tuple(Column(f"x{n}", "quantity") for n in range(sizes[0]))
    return ModelIR(Pipeline(inputs, (Column("y", "quantity"),)), tuple(member() for _ in range(members)))


def models(path):
    model = model_of([100, 512, 512, 1], members=8)
    path.write_text(write_model(model), encoding="utf-8")
    print(f"{model.weight_count:,} float32 weights in 8 members: {path.stat().st_size / 1e6:.0f} MB")
    print(f"write: {best_seconds(lambda: write_model(model)):.2f} s")
    print(
        f"load: {best_seconds(lambda: load(path)):.2f} s, {peak_megabytes(lambda: load(path)):.0f} MB at most"
    )


async def server():
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "nnspec", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    text, document = (
        "layers auto -> 8 relu -> auto\n" + SPEC.read_text(),
        types.TextDocumentIdentifier(SPEC.as_uri()),
    )
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(document.uri, "nn", 0, text))
    )
    await published.get()
    await asyncio.sleep(1)  # as a person would

    async def change(changed):
        versioned = types.VersionedTextDocumentIdentifier(1, document.uri)
        whole = types.TextDocumentContentChangeWholeDocument(changed)
        client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [whole]))
        await published.get()

    column = types.Position(text[: text.index("outputs ")].count("\n"), len("outputs "))
    requests = {
        "errors, of a broken spec": lambda: change(text + "\ntrian adam"),
        "errors, of a sound spec": lambda: change(text),
        "completion of columns": lambda: client.text_document_completion_async(
            types.CompletionParams(document, column)
        ),
        "hover": lambda: client.text_document_hover_async(types.HoverParams(document, types.Position(0, 15))),
        "formatting": lambda: client.text_document_formatting_async(
            types.DocumentFormattingParams(document, types.FormattingOptions(2, True))
        ),
        "colours": lambda: client.text_document_semantic_tokens_full_async(
            types.SemanticTokensParams(document)
        ),
    }
    for name, request in requests.items():
        times = []
        for _ in range(20):
            started = time.perf_counter()
            await request()
            times.append(1000 * (time.perf_counter() - started))
        print(f"{name}: first {times[0]:.1f} ms, median {np.median(times):.1f} ms")
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        models(Path(folder) / "model.nn")
    asyncio.run(server())
