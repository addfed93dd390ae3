"""A diagnostic or a fault, as the commands write it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolwire_codecs.findings import Diagnostic, Fault
    from toolwire_workers.files.envelopes import Finding


def code_and_path(finding: "Diagnostic | Fault | Finding") -> str:
    return f"{finding.code} at {finding.path}" if finding.path else finding.code


def with_message(finding: "Diagnostic | Fault") -> str:
    return f"{code_and_path(finding)}: {finding.message}"
