"""Limits on input, set above a dump of 20,000 pods. docs/limits.md states them."""

MAX_DEPTH = 100
MAX_FILE_BYTES = 512 * 2**20
MAX_FILE_ENTRIES = 20_000_000  # lines, or commas: counted before parsing, so that a refusal is quick
MAX_EMBEDDED_CHARACTERS = 2 * 2**20  # etcd refuses a whole object of this size
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 64 * 2**20
# YAML inside a spec is bounded by its own length, so that no number of objects multiplies the bound.
MAX_EMBEDDED_GROWTH = 32
MIN_EMBEDDED_ALLOWANCE = 16_384

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
