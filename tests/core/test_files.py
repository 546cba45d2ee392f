import pytest

import beliefnet as bn
from beliefnet.core import files


def test_an_output_may_not_replace_an_input(tmp_path):
    table, model = tmp_path / "data" / "t.csv", tmp_path / "data" / "m.json"
    table.parent.mkdir()
    table.write_text("a\n1\n")
    model.write_text("{}")
    (tmp_path / "soft.csv").symlink_to(table)
    (tmp_path / "hard.csv").hardlink_to(table)
    outputs = [table, tmp_path / "data/../data/t.csv", tmp_path / "soft.csv", tmp_path / "hard.csv"]
    for place in (table, table.parent, f"{tmp_path}/*/*.csv"):
        for output in outputs:
            with pytest.raises(bn.BeliefnetError, match="would replace the input"):
                files.check_not_input(output, [tmp_path / "absent.csv", place])
        files.check_not_input(model, [place])
        files.check_not_input(table.with_name("new.csv"), [place])
