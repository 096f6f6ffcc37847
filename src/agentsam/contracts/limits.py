"""The stated limits. Input past one is refused at once."""

INLINE_BYTES = 16 * 1024  # a larger value is stored once, by its content hash
MAX_VALUE_BYTES = 16 * 1024 * 1024
MAX_ARTIFACT_BYTES = 64 * 1024 * 1024
MAX_STEPS_PER_RUN = 50_000
MAX_TREE_DEPTH = 32
MAX_NAME_CHARACTERS = 512
MAX_DURATION_SECONDS = 100 * 365 * 86_400
MAX_CRASHES = 5  # lost leases in a row with no step recorded between them
