import pytest

import bayesieve as bs


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **how):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bs.read_table(tmp_path / name, **how)

    return read
