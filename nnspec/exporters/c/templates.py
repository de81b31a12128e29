"""The fixed parts of a C header. ${p} is the prefix, and ${P} the same in capitals."""

OPENING = """\
/* Written by nnspec $version. C99 or C++; it allocates nothing and needs only libm (-lm).
 *
 * $layers
 *
 * Usage:
 *
$usage
 *
 * ${p}_predict returns 0, or else the position, from 1, of the first column that is infinite, or
 * is missing and has no fill. A missing number is NAN, and missing text is NULL or "".
 * All working memory is in the result ($size bytes), so give each thread its own.
 * Do not compile with -ffast-math, under which NAN cannot be recognised.
 *
$legend
 */
#ifndef ${P}_H_$digest
#define ${P}_H_$digest

#include <math.h>
#include <stddef.h>

#define ${P}_NUMBERS $numbers
#define ${P}_TEXTS $texts
#define ${P}_PREDICTIONS $predictions
#define ${P}_OUTPUTS $outputs

typedef $real ${p}_real;

typedef struct {
    double values[${P}_PREDICTIONS]; /* a quantity, a label that is a number, or a label's index */
    const char *labels[${P}_PREDICTIONS]; /* UTF-8; NULL for a quantity */
    ${p}_real outputs[${P}_OUTPUTS]; /* the last layer's values */
    ${p}_real work[2][$widest];
} ${p}_result;
"""

LAYER = """\
/* `weights` is Theta transposed: every unit's bias, then every unit's weight for each input. */
static inline void ${p}_layer(const ${p}_real *weights, const ${p}_real *a, long inputs,
    ${p}_real *z, long units)
{
    for (long unit = 0; unit < units; unit++) z[unit] = weights[unit];
    for (long input = 0; input < inputs; input++) {
        const ${p}_real value = a[input], *row = weights + (input + 1) * units;
        for (long unit = 0; unit < units; unit++) z[unit] += value * row[unit];
    }
}
"""

ACTIVATION = """\
/* $name */
static inline ${p}_real ${p}_g$index(${p}_real z)
{
$body
}
"""

LARGEST = """\
static inline long ${p}_largest(const ${p}_real *values, long count)
{
    long best = 0;
    for (long i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}
"""

SOFTMAX = """\
static inline void ${p}_softmax(${p}_real *z, long units)
{
    const double top = z[${p}_largest(z, units)];
    double total = 0;
    for (long unit = 0; unit < units; unit++) total += z[unit] = (${p}_real)exp(z[unit] - top);
    for (long unit = 0; unit < units; unit++) z[unit] = (${p}_real)(z[unit] / total);
}
"""

SCALE = """\
typedef struct { double fill, center, scale, clip; } ${p}_scaling;

/* In double whatever the network uses, so that large values keep their small differences. */
static inline int ${p}_scale(double value, const ${p}_scaling *scaling, ${p}_real *unit)
{
    double u = ((isnan(value) ? scaling->fill : value) - scaling->center) / scaling->scale;
    if (!isfinite(u)) return 0;
    if (scaling->clip > 0) u /= hypot(1.0, u / scaling->clip);
    *unit = (${p}_real)u;
    return 1;
}
"""

ONE_HOT = """\
/* A category that has no unit leaves them all at 0. */
static inline int ${p}_one_hot(long category, ${p}_real *units, long count)
{
    for (long unit = 0; unit < count; unit++) units[unit] = unit == category ? 1 : 0;
    return category != $no_fill;
}
"""

FIND_NUMBER = """\
typedef struct { double value; long category; } ${p}_code;

static inline long ${p}_find_number(double value, const ${p}_code *codes, long count, long fill)
{
    for (long i = 0; i < count; i++)
        if (value == codes[i].value) return codes[i].category;
    return isnan(value) ? fill : $unseen;
}
"""

FIND_TEXT = """\
typedef struct { const char *text; long category; } ${p}_word;

static inline int ${p}_is_space(char c) { return c == ' ' || (c >= '\\t' && c <= '\\r'); }

/* Padding is ignored, and a run of spaces is one. No locale is consulted. */
static inline int ${p}_same(const char *cell, const char *word, int any_case)
{
    while (${p}_is_space(*cell)) cell++;
    for (; *word; word++) {
        const int c = any_case && *cell >= 'A' && *cell <= 'Z' ? *cell - 'A' + 'a' : *cell;
        if (*word == ' ' && ${p}_is_space(*cell))
            while (${p}_is_space(*cell)) cell++;
        else if (c == *word)
            cell++;
        else
            return 0;
    }
    while (${p}_is_space(*cell)) cell++;
    return !*cell;
}

/* The first $exact words spell a missing cell, and only in their own letter case. */
static inline long ${p}_find_text(const char *cell, const ${p}_word *words, long count)
{
    for (long i = 0; i < count; i++)
        if (${p}_same(cell ? cell : "", words[i].text, i >= $exact)) return words[i].category;
    return $unseen;
}
"""

PREDICT = """\
static inline int ${p}_predict($parameters, ${p}_result *result)
{
$body
    return 0;
}
"""

SELF_TEST = """\
/* Returns how many of some rows do not give the outputs that they gave in nnspec: 0 if all is well. */
static inline int ${p}_self_test(void)
{
$tables
    static ${p}_result result;
    int wrong = 0;
    for (int row = 0; row < $rows; row++) {
        int agrees = ${p}_predict($arguments, &result) == 0;
        for (long unit = 0; unit < ${P}_OUTPUTS; unit++) {
            const double wanted = expected[row][unit], found = result.outputs[unit];
            if (isfinite(wanted) && !(fabs(found - wanted) <= $tolerance)) agrees = 0;
        }
        wrong += !agrees;
    }
    return wrong;
}

#ifdef ${P}_SELF_TEST
int main(void) { return ${p}_self_test(); }
#endif
"""
