from pathlib import Path


def test_it_prints_the_scores_and_the_memory(cli):
    printed = cli("export", "penguins.net", "-o", "penguins.c", "--integer").out
    assert all(word in printed for word in ("test   ", "accuracy", "float  integer", "flash", "RAM"))
    assert "penguins_step_integer" in Path("penguins.h").read_text()


def test_rows_need_no_targets_and_a_library_is_a_folder(cli):
    lines = Path("penguins.csv").read_text().splitlines()
    Path("rows.csv").write_text("\n".join(line.partition(",")[2] for line in lines))
    result = cli("export", "penguins.net", "-o", "Penguins.arduino", "--integer", "rows.csv", "--json").json
    assert result["scores"] == {} and result["difference"] <= 0.01 and result["memory"]["flash"] > 0
    assert len(result["files"]) == 4 and all(Path(name).is_file() for name in result["files"])


def test_only_c_holds_integers(cli):
    assert "`.c` or `.arduino`" in cli("export", "penguins.net", "-o", "p.onnx", "--integer", status=2).err
