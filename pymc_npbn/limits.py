"""Sizes past which input is refused at once. All lie well above real use."""

MAX_NODES = 10_000
MAX_PARENTS = 500
MAX_FILE_BYTES = 256 * 2**20
MAX_FORMULA_LENGTH = 20_000
MAX_FORMULA_DEPTH = 200
