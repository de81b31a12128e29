"""Ways to build a program around exported C headers, and to read what it prints."""

import numpy as np
from exported import run, texts_of, tool

COMPILERS = {"c": ["gcc", "-std=c99"], "c++": ["g++", "-std=c++11"]}
STRICT = ["-Wall", "-Wextra", "-Wdouble-promotion", "-pedantic", "-Werror"]
SANITIZED = ["-fsanitize=undefined", "-fno-sanitize-recover=all"]


def literal(cell):
    if isinstance(cell, str):
        return '"' + "".join(f"\\{byte:03o}" for byte in cell.encode()) + '"'
    return "(double)NAN" if cell != cell else repr(float(cell))


def printing(name, X, quantities=None):
    """Statements that print a line for each row: the outputs, then each value and label.

    For a header of integers, `quantities` lists the values that are to be scaled back.
    """
    P, is_fixed = name.upper(), quantities is not None
    tables = {"double n": X.drop(columns=texts_of(X)), "char *t": X[texts_of(X)]}
    tables = {kind: table for kind, table in tables.items() if table.shape[1]}
    declarations = "".join(
        f"static const {kind}[][{table.shape[1]}] = {{"
        + ", ".join("{" + ", ".join(map(literal, row)) + "}" for row in table.to_numpy())
        + "};\n"
        for kind, table in tables.items()
    )
    cells = [
        f"{P}_NUMBER_{n}(n[row][{n}])" if is_fixed else f"n[row][{n}]"
        for n in range(X.shape[1] - len(texts_of(X)))
    ]
    numbers = f"const {name}_number x[] = {{{', '.join(f'({name}_number)({cell})' for cell in cells)}}};"
    value = "".join(f"i == {n} ? {P}_VALUE_{n}((double)r.values[i]) : " for n in quantities or ())
    return f"""{{ {declarations} static {name}_result r;
        for (int row = 0; row < {len(X)}; row++) {{
            {numbers * bool(cells)}
            if ({name}_predict({"x, " * bool(cells)}{"t[row], " * bool(texts_of(X))}&r)) return 1;
            printf("{name}");
            for (int i = 0; i < {P}_OUTPUTS; i++)
                printf("\\t%.17g", {f"{P}_OUTPUT" * is_fixed}((double)r.outputs[i]));
            for (int i = 0; i < {P}_PREDICTIONS; i++)
                printf("\\t%.17g\\t%s", {value}(double)r.values[i], r.labels[i] ? r.labels[i] : "");
            puts("");
        }} }}"""


def build(folder, headers, body, language="c", *more):
    includes = "".join(f'#include "{name}.h"\n' for name in headers)
    main = "#include <math.h>\n#include <stdio.h>\n#include <locale.h>\n"
    main += f"{includes}int main(void) {{\n{body}\nreturn 0; }}\n"
    (folder / "main.c").write_text(main, encoding="utf-8")
    compiler, standard = COMPILERS[language]
    run(folder, tool(compiler), standard, *STRICT, "-x", language, "main.c", *more, "-o", "main", "-lm")
    return str(folder / "main")


def printed_rows(model, X, name, printed):
    """The last layer's values, and a column of labels or quantities for each output."""
    rows = [line.split("\t")[1:] for line in printed.splitlines() if line.startswith(name + "\t")]
    cells, units = np.array(rows, object).T, model.model.last_layer.size
    predictions = []
    examples = model.predict(X[:1]).reshape(-1)
    for column, example, values, labels in zip(
        model.model.pipeline.outputs, examples, cells[units::2], cells[units + 1 :: 2], strict=True
    ):
        if isinstance(example, str):
            assert [column.categories[int(value)] for value in values] == list(labels)
        is_fraction = column.categories and any("." in label for label in labels)  # an index among integers
        predictions.append(
            labels if isinstance(example, str) else (labels if is_fraction else values).astype(float)
        )
    return cells[:units].T.astype(float), predictions
