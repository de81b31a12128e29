"""A fitted curve + its rows -> each parameter's standard error, and those that the rows do not determine."""

from dataclasses import replace

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.curve_sums import CurveSums
from nnspec.kernels.examples import Examples
from nnspec.maths.laws import Law
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED, slope_and_curvature
from nnspec.support.findings import Finding
from nnspec.support.wording import listing, plural

_MOST_INFLATION = 1e13  # of a variance by the other parameters; past it, rounding decides
_MOST_ERROR = 1e4  # times the parameter's size


@np.errstate(all="ignore")
def with_standard_errors(network: Network, examples: Examples) -> tuple[Law, list[Finding]]:
    """The variances are the diagonal of the noise times the inverse of J'J."""
    law, loss, z = network.law, network.loss, network.thetas[-1][:, 0].astype(float)
    assert law and loss and examples.given is not None
    total, gradient, curvature = CurveSums(law, loss, examples).at(z)
    sizes = np.sqrt(curvature.diagonal())
    sizes = np.where(sizes > 0, sizes, np.inf)
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature / sizes / sizes[:, None], posinf=0, neginf=0))
    is_determined = np.square(vectors) @ (1 / np.maximum(values, 1e-17)) < _MOST_INFLATION
    kept = values > 1 / _MOST_INFLATION
    inverse = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T / sizes / sizes[:, None]
    spare = examples.targets.size - np.count_nonzero(kept)
    if loss == SQUARED:
        variances = inverse.diagonal() * 2 * total / spare
    elif loss == CROSS_ENTROPY:
        variances = inverse.diagonal()
    else:  # Huber's sandwich, which assumes nothing about the noise
        h, slopes = law.with_slopes(z[None], examples.given)
        first = np.nan_to_num(slope_and_curvature(loss, h, examples.targets)[0], posinf=0, neginf=0)
        gradients = np.einsum(
            "rk,rku->ru", first if examples.weights is None else first * examples.weights[:, None], slopes
        )
        variances = np.square(gradients @ inverse).sum(axis=0) * examples.targets.size / spare
    errors = np.sqrt(variances)
    # One more step of Newton's would move a parameter by more than its error.
    is_unfinished = (
        loss.rules.is_smooth and (np.abs(inverse @ gradient) > np.fmax(errors, 1e-6 * np.abs(z))).any()
    )
    if (is_unfinished and spare > 0) or not np.abs(z).max() < 1e150:
        text = "the fit has not reached a minimum, so it has no errors; try a bare `train`, or other starts"
        parameters = tuple(each._replace(error=None) for each in law.parameters)
        return replace(law, parameters=parameters), [Finding("unfinished", text)]
    is_determined &= ~(errors > _MOST_ERROR * np.maximum(np.abs(z), law.scales or 0)) | (spare <= 0)
    parameters = tuple(
        each._replace(error=float(f"{error:.6g}") if is_known and spare > 0 else None)
        for each, error, is_known in zip(law.parameters, errors.tolist(), is_determined, strict=True)
    )
    names = [each.name for each, is_known in zip(parameters, is_determined, strict=True) if not is_known]
    findings = []
    if names:
        text = (
            f"the rows do not determine {listing(names)}: other values fit them as well. "
            "Put a known number in the formula, add rows where it matters, or try another start"
        )
        findings.append(Finding("undetermined", text, evidence={"parameters": names}))
    elif spare <= 0:
        text = f"with {plural(len(z), 'parameter')}, no row is left over to give standard errors"
        findings.append(Finding("no_spare_rows", text, evidence={"rows": len(examples)}))
    return replace(law, parameters=parameters), findings
