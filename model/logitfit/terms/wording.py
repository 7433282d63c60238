"""Writes terms that were chosen for the caller as a formula."""

from logitfit.formula.syntax import written
from logitfit.terms.bases.smooth import Bins, CommonValues, Groups, Hats
from logitfit.terms.encoding import Encoding, StoredTerm
from logitfit.terms.product import ProductTerm
from logitfit.terms.text import TextTerm


def formula_of(encoding: Encoding) -> str:
    """Such terms are plain or shrunken, and pass through no function."""
    target, terms = encoding.schema.target, dict.fromkeys(map(_text, encoding.terms))
    return f"{written(target) if target else ''} ~ {' + '.join(terms)}".lstrip()


def _text(term: StoredTerm) -> str:
    inputs = ", ".join(map(written, term.inputs or ()))
    match term.bases[0] if isinstance(term, ProductTerm) else None:
        case Groups(function=function):
            return f"{function}({inputs})"
        case Hats():
            return f"s({inputs})"
        case Bins():
            return f"bins({inputs})"
        case CommonValues():
            return f"values({inputs})"
    return f"text({inputs})" if isinstance(term, TextTerm) else inputs
