"""The classes that a saved result may name. `load` builds these, and runs nothing else."""

RECORDS: dict[str, type] = {}


def record[Class: type](kind: Class) -> Class:
    """Let a dataclass be saved, field by field. Its name and its fields' are then a format."""
    RECORDS[kind.__name__] = kind
    return kind
