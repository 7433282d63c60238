from logitfit.model.records import Equation
from logitfit.scoring.reader import Reader
from logitfit.terms.encoding import Encoding, plain_terms


def equation_of(schema, **fields):
    return Equation(schema=schema, terms=plain_terms(schema), **fields)


def names_of(schema):
    return Encoding.plain(schema).names


def read_inputs(schema, rows, *arguments, **options):
    return Reader(schema).read(rows, *arguments, **options)
