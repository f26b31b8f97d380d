"""Negative controls, one by one."""

from collections.abc import Mapping

from forwhom.core.estimate import Estimate
from forwhom.effects.negative_controls import NegativeControls
from forwhom.report.blocks import Block, Paragraph, Section
from forwhom.report.numbers import interval, number
from forwhom.report.outcomes import effects_table
from forwhom.report.wording import Wording


def section(
    found: NegativeControls, calibrated: Estimate | None, words: Mapping[str, Wording]
) -> Section:
    note = "The corrected p-values allow for every row (Holm)."
    blocks: list[Block] = [
        Paragraph(
            "These outcomes were named as ones that the treatment cannot affect, and were analysed "
            "as the main one was. An effect on one can only be chance or bias, and a bias that "
            "reaches it may reach the main result too. Finding none does not prove there is none."
        ),
        effects_table("negative-controls", "Effects that should be zero", found, words, note),
    ]
    if found.null and calibrated:
        bias = Estimate.from_se(found.null.mean, 0).exp().estimate
        text = (
            f"The controls' risk ratios centre on {number(bias, 2)}. Taking that out, and allowing "
            f"for their spread, the main risk ratio is {interval(calibrated, 2)}."
        )
        blocks.append(Paragraph(text, "Calibration."))
    return Section("negative-controls", "Negative controls", blocks, detail=True)
