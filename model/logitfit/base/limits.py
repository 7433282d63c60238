"""How large an input, and a model with a Hessian, may be."""

from dataclasses import dataclass

from logitfit.errors import TooLargeError

# Beyond this many terms there is no Hessian, so no unpenalised fit and no standard errors.
MAX_HESSIAN_TERMS = 3000
_ALWAYS_UNPACKED = 256 * 2**20


@dataclass(frozen=True, kw_only=True)
class Limits:
    rows: int = 200_000_000
    columns: int = 20_000
    sparse_columns: int = 2**20
    levels: int = 100_000
    unpacked_bytes: int = 20 * 2**30
    unpack_ratio: int = 200
    """How many times its own size a file may unpack to, once that is past 256 MiB."""
    json_depth: int = 16

    def check_shape(self, rows: int, columns: int, sparse: bool = False) -> None:
        if rows > self.rows:
            raise TooLargeError(f"The data has more than the limit of {self.rows:,} rows: send a sample.")
        most = self.sparse_columns if sparse else self.columns
        if columns > most:
            way_out = "send fewer" if sparse else "send fewer, or a sparse matrix"
            raise TooLargeError(f"The data has {columns:,} columns, and the limit is {most:,}: {way_out}.")

    def check_unpacked(self, unpacked: int, packed: int) -> None:
        most = min(self.unpacked_bytes, max(_ALWAYS_UNPACKED, self.unpack_ratio * packed))
        if unpacked > most:
            raise TooLargeError(
                f"The file unpacks to more than {most:,} bytes, the limit for a file of its size: "
                "send fewer rows or columns, or plain CSV."
            )


DEFAULT_LIMITS = Limits()
