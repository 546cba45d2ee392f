import pytest

import beliefnet as bn


@pytest.fixture
def read(tmp_path):
    """Save some text or bytes, and read them as a table."""

    def call(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return bn.read_table(bn.Source(path, **options))

    return call
