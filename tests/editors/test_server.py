"""The language server, through a real client."""

import sys

import pytest
import pytest_asyncio
from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]
XNOR = "layers 2 -> 2 tanh -> 1\nweights [1 2 3], NOR | OR\n"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client():
    started = await ClientServerConfig(server_command=[sys.executable, "-m", "nnspec", "lsp"]).start()
    started.initialized_as = await started.initialize_session(
        types.InitializeParams(capabilities=client_capabilities("visual-studio-code"))
    )
    yield started
    await started.shutdown_session()
    await started.stop()


@pytest.fixture
def opened(client, tmp_path):
    async def open_text(text):
        uri = (tmp_path / "a spec.nn").as_uri()
        client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "nn", 1, text))
        )
        await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        return types.TextDocumentIdentifier(uri)

    return open_text


def corners(place):
    return place.start.line, place.start.character, place.end.line, place.end.character


async def test_an_error_is_placed_in_utf_16_units_and_goes_when_it_is_fixed(client, opened):
    document = await opened('# \u2028\x0c\r\ninputs "体😀"; layers 1 -> 1 rleu')
    (found,) = client.diagnostics[document.uri]
    assert corners(found.range) == (1, 28, 1, 32)
    assert "did you mean `relu`" in found.message

    asked = types.CodeActionParams(document, found.range, types.CodeActionContext([found]))
    (action,) = await client.text_document_code_action_async(asked)
    (edit,) = action.edit.changes[document.uri]
    assert (edit.range, edit.new_text) == (found.range, "relu")

    changed = types.VersionedTextDocumentIdentifier(2, document.uri)
    whole = types.TextDocumentContentChangeWholeDocument("layers 1 -> 1 relu")
    client.text_document_did_change(types.DidChangeTextDocumentParams(changed, [whole]))
    await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    assert not client.diagnostics[document.uri]


@pytest.mark.parametrize(
    ("typed", "offered", "left_out"),
    [
        ("lay", {"layers", "train", "polynomial"}, {"rate"}),
        ("train adam ", {"rate", "epochs"}, {"layers"}),
        ("train schedule co", {"cosine"}, {"rate"}),
        ("expect test ", {"accuracy", "f1", "cost"}, {"gradients"}),
        ("activation mish(z) = z; layers 2 -> 4 ", {"relu", "mish"}, {"AND", "price"}),
        ("gate MAJ = [1 2]; weights AND | ", {"OR", "MAJ", "random"}, {"relu"}),
        ("outputs ", {"price", '"body mass"'}, {"layers"}),
        ('inputs price, "bo', {'"body mass"'}, {"price"}),
        ("column price ", {"bins", "unit"}, {"price"}),
        ("group by ", {"price"}, {"by"}),
        ("# outputs ", set(), {"price", "layers"}),
    ],
)
async def test_completion(client, opened, tmp_path, typed, offered, left_out):
    (tmp_path / "rows.csv").write_text("body mass;price\n1,5;2\n3,5;4\n")
    document = await opened(f'{typed}\ndata "rows.csv"\n')
    items = await client.text_document_completion_async(
        types.CompletionParams(document, types.Position(0, len(typed)))
    )
    labels = {item.label for item in items}
    assert offered <= labels and not left_out & labels


@pytest.mark.parametrize(
    ("line", "character", "wanted"),
    [
        (0, 1, "The sizes, inputs first"),
        (0, 12, "Theta1 is 2 × 3, bias first: 6 weights"),
        (0, 15, "g(z) = tanh(z)"),
        (1, 18, "[10 -20 -20]"),
        (1, 23, "[-10 20 20]"),
        (2, 9, "The learning rate"),
        (3, 10, "quantile bins"),
    ],
)
async def test_hover(client, opened, line, character, wanted):
    document = await opened(XNOR + "train gd rate 1\ncolumn a bins 4")
    found = await client.text_document_hover_async(
        types.HoverParams(document, types.Position(line, character))
    )
    assert wanted in found.contents.value


@pytest.mark.parametrize(
    ("text", "edits"), [("SEED 1;train", ["seed 1\ntrain\n"]), ("SEED;", []), (XNOR, [])]
)
async def test_formatting(client, opened, text, edits):
    asked = types.DocumentFormattingParams(await opened(text), types.FormattingOptions(2, True))
    assert [each.new_text for each in await client.text_document_formatting_async(asked)] == edits


async def test_colours(client, opened):
    document = await opened('inputs "😀", data # c\nseed x')
    data = (await client.text_document_semantic_tokens_full_async(types.SemanticTokensParams(document))).data
    legend = client.initialized_as.capabilities.semantic_tokens_provider.legend.token_types
    assert [(*data[at : at + 3], legend[data[at + 3]]) for at in range(0, len(data), 5)] == [
        (0, 0, 6, "keyword"),
        (0, 7, 4, "string"),
        (0, 6, 4, "variable"),
        (0, 5, 3, "comment"),
        (1, 0, 4, "keyword"),
    ]
