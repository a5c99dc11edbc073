import ast
import csv
import io
import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_helpers import write
from numpy.testing import assert_allclose
from sklearn import metrics

import nearwood as nw


@pytest.fixture
def penguins():
    return pd.read_csv("penguins.csv")


@pytest.fixture
def model(nearwood):
    nearwood("fit penguins.csv --target target -o m")
    return nw.load("m")


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45", "knn"])
def test_the_classic_exercise(nearwood, penguins, algorithm):
    train, test = penguins[penguins.index % 5 > 0], penguins[::5]
    train.drop(columns="target").to_csv("train_data.csv", index=False)
    train[["target"]].to_csv("train_label.csv", index=False)
    test.drop(columns="target").to_csv("test_data.csv", index=False)
    nearwood(f"fit train_data.csv --labels train_label.csv --model {algorithm} -o m")
    nearwood("predict m test_data.csv -o predict.csv")
    predicted = pd.read_csv("predict.csv")
    assert list(predicted) == ["target"]
    assert predicted.target.tolist() == nw.load("m").predict(test.drop(columns="target")).tolist()
    assert (predicted.target.to_numpy() == test.target.to_numpy()).mean() > 0.85


def test_fit_says_what_it_chose(nearwood, penguins):
    penguins.to_csv("numbered.csv")
    out, err = nearwood("fit numbered.csv --target Body_Mass_G -o m --json")
    for said in (
        "344 rows, 9 columns",
        "regression",
        "row numbers",
        "2 rows without a label",
        "cross-validation",
    ):
        assert said in err
    assert json.loads(out)["data"]["rows"] == 342 and nw.load("m").pruning == "cross_validated"


def test_options_reach_the_estimator(nearwood, penguins):
    options = "--max-depth 2 --pruning none --categorical year --drop sex,island"
    nearwood(f"fit penguins.csv --target target -o m {options}")
    fitted = nw.load("m")
    assert (fitted.get_depth(), fitted.pruning) == (2, None)
    assert fitted.schema_.columns[-1].categories == (2007, 2008, 2009) and fitted.n_features_in_ == 5
    penguins.assign(target="Adelie").to_csv("all_adelie.csv", index=False)
    nearwood("fit penguins.csv --target target -o m --validation all_adelie.csv")
    assert nw.load("m").get_n_leaves() == 1


def test_predict_matches_by_name_and_streams_in_order(nearwood, penguins, model, monkeypatch):
    monkeypatch.setattr("nearwood._cli.io.readers._BATCH_CELLS", 1)
    monkeypatch.setattr("nearwood._cli.io.csv._BLOCK_LENGTH", 1)
    many = penguins.sample(5000, replace=True, random_state=0).assign(tag=[f"{i:05}" for i in range(5000)])
    many[many.columns[::-1]].to_csv("many.csv", index=False, sep=";", decimal=",")
    many.to_parquet("many.parquet")
    for data in ("many.csv", "many.parquet"):
        nearwood(f"predict m {data} --proba --keep tag,target -o out.csv.gz")
        out = pd.read_csv("out.csv.gz", dtype={"tag": str})
        assert list(out)[:4] == ["tag", "target_given", "target", "p_Adelie"]
        assert out.tag.tolist() == many.tag.tolist()
        assert_allclose(out.iloc[:, 3:], model.predict_proba(many[model.feature_names_in_]))


def test_the_model_decides_the_types(nearwood):
    write("train.csv", "agent,day,y\n" + "007,13/01/2024,spy\n7,14/01/2024,clerk\nM,15/01/2024,clerk\n" * 3)
    write("later.csv", "agent,day\n007,01/02/2024\n7,01/02/2024\n")
    nearwood("fit train.csv --target y -o m --drop day")
    assert nearwood("predict m later.csv").out.split() == ["y", "spy", "clerk"]
    nearwood("fit train.csv --target y -o m --drop agent")
    assert nearwood("predict m later.csv").out.split() == ["y", "clerk", "clerk"]


def test_files_without_headers_go_by_position(nearwood):
    write("train.txt", "a 1.5 9\nb 2.5 9\n" * 4)
    write("later.txt", "2.4 9\n")
    nearwood("fit train.txt --target first -o m")
    assert nearwood("predict m later.txt").out.split() == ["column1", "b"]
    assert nearwood("predict m train.txt").out.split()[1:3] == ["a", "b"]


def test_a_model_saved_from_python_predicts(nearwood):
    nw.save(nw.DecisionTreeClassifier().fit([[1, " NA"], [1, "b"]], [5, 6]), "m")
    write("later.tsv", "1\tb\n1\tb\n")
    assert nearwood("predict m later.tsv").out.split() == ["prediction", "6", "6"]


def test_unseen_categories_are_counted(nearwood, penguins, model):
    penguins[:3].assign(island="Atlantis").to_csv("new.csv", index=False)
    assert (
        "3 cells of a category not seen in training, such as 'Atlantis'" in nearwood("predict m new.csv").err
    )


def test_units_and_empty_columns_are_reported_at_predict(nearwood, refused, penguins, model):
    expected = nearwood("predict m penguins.csv").out
    lengths = penguins.bill_length_mm
    for unit in "mm", "in":
        with_unit = lengths.map(f"{{}} {unit}".format, na_action="ignore")
        penguins.assign(bill_length_mm=with_unit, sex=None).to_csv(f"{unit}.csv", index=False)
    out, err = nearwood("predict m mm.csv")
    assert out == expected and "numbers in 'mm'" in err and "no values in 'sex'" in err
    nearwood("fit mm.csv --target target -o m")
    assert "'39.1 in'" in refused("predict m in.csv")


def test_a_large_table_is_pruned_on_the_first_folds(nearwood, monkeypatch):
    curves = []
    monkeypatch.setattr("nearwood._cli.commands.defaults._ENOUGH_ROWS_SCORED", 100)
    for options in "", "--cv 5":
        said = nearwood(f"fit penguins.csv --target target -o m {options}").err
        assert ("2 of the 5 folds" in said) == (not options)
        assert nw.load("m").cv == 5 if options else nw.load("m").cv.get_n_splits() == 2
        curves.append(nw.load("m").cv_results_)
    assert curves[0]["n_leaves"].tolist() == curves[1]["n_leaves"].tolist()
    assert curves[0]["mean_test_score"].tolist() != curves[1]["mean_test_score"].tolist()


def test_progress_shows_only_on_a_terminal(nearwood, monkeypatch):
    assert "Fitting" not in nearwood("fit penguins.csv --target target -o m").err
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Fitting" in nearwood("fit penguins.csv --target target -o m").err


def test_text_stays_text(nearwood):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "+", "-", "-1", "[bold]x[/]", "\x1b[2Jx"]
    write("odd.csv", "x,=y\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels)) * 5)
    nearwood("fit odd.csv --target =y -o m --pruning none")
    written = [row[0] for row in csv.reader(io.StringIO(nearwood("predict m odd.csv").out))]
    assert written[:9] == ["'=y", "'=1+1", "'@SUM(A1)", "'-2+3", *labels[3:]]
    out, err = nearwood("evaluate odd.csv --target =y")
    assert "[bold]x[/]" in out and "\x1b" not in out + err


def test_evaluate_on_a_test_file_equals_scikit_learns_metrics(nearwood, penguins):
    train, test = penguins[::2], penguins[1::2]
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    options = "--target target --test test.csv --max-depth 2 --pruning none --json"
    result = json.loads(nearwood(f"evaluate train.csv {options}").out)
    fitted = nw.DecisionTreeClassifier(max_depth=2, random_state=0).fit(train.iloc[:, :-1], train.target)
    predicted, proba = fitted.predict(test.iloc[:, :-1]), fitted.predict_proba(test.iloc[:, :-1])
    assert result["scores"] == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(test.target, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(test.target, predicted),
            "auc": metrics.roc_auc_score(test.target, proba, multi_class="ovr"),
        }
    )
    assert result["confusion"]["counts"] == metrics.confusion_matrix(test.target, predicted).tolist()
    expected = metrics.precision_recall_fscore_support(test.target, predicted)
    for key, figures in zip(("precision", "recall", "f1", "rows"), expected, strict=True):
        assert [row[key] for row in result["by_class"]] == pytest.approx(figures)
    nearwood("fit train.csv --target target --max-depth 2 --pruning none -o m")
    saved = json.loads(nearwood("evaluate m test.csv --json").out)
    assert all(saved[key] == result[key] for key in ("scores", "by_class", "confusion"))
    assert "precision" in nearwood("evaluate m test.csv").out
    assert result["baseline"]["accuracy"] == (test.target == "Adelie").mean()


def test_a_saved_regression_model_is_scored(nearwood, penguins):
    rows = penguins.dropna().select_dtypes("number")
    X, y = rows.drop(columns="body_mass_g"), rows.body_mass_g
    fitted = nw.DecisionTreeRegressor(max_depth=2).fit(X.to_numpy(), y)
    nw.save(fitted, "m")
    X.to_csv("data.csv", index=False)
    y.to_csv("labels.csv", index=False)
    result = json.loads(nearwood("evaluate m data.csv --labels labels.csv --json").out)
    assert result["scores"]["r2"] == pytest.approx(fitted.score(X.to_numpy(), y))


def test_test_labels_are_matched_or_refused(nearwood, refused):
    write("train.csv", "x,y\n" + "1,low\n9,high\n" * 5)
    line = "evaluate train.csv --target y --test test.csv --json"
    for low, high in ("low.", "high."), ("LOW", "High"):
        write("test.csv", f"x,y\n1,{low}\n9,{high}\n")
        assert json.loads(nearwood(line).out)["scores"]["accuracy"] == 1
    write("test.csv", "x,y\n1,0\n9,1\n")
    assert "share nothing" in refused(line)
    assert "share nothing" in refused("fit train.csv --target y --validation test.csv -o m")


def test_a_weight_counts_as_copies(nearwood, penguins, rng):
    penguins["n"] = rng.integers(4, size=len(penguins))
    penguins.to_csv("weighted.csv", index=False)
    penguins.loc[penguins.index.repeat(penguins.n)].drop(columns="n").to_csv("copies.csv", index=False)
    results = []
    for data in "weighted.csv --weight n", "copies.csv":
        nearwood(f"fit {data} --target target --pruning none --max-depth 2 -o m")
        scored = json.loads(nearwood(f"evaluate m {data} --json").out)
        ranked = json.loads(nearwood(f"rank {data} --target target --json").out)["columns"]
        proba = pd.read_csv(io.StringIO(nearwood("predict m penguins.csv --proba").out)).p_Adelie
        figures = [*scored["scores"].values(), *(row["f1"] for row in scored["by_class"])]
        results.append([*proba, *figures, *(row["gain"] for row in ranked)])
    assert_allclose(*results)
    assert "takes no weights" in nearwood("compare weighted.csv --target target --weight n --folds 2").err


def test_groups_stay_in_one_fold(nearwood, rng):
    people = pd.DataFrame({"who": range(100, 160), "x": rng.random(60), "y": rng.normal(size=60)})
    pd.concat([people] * 6).to_csv("visits.csv", index=False)
    line = "evaluate visits.csv --target y --pruning none --json"
    assert json.loads(nearwood(line).out)["scores"]["r2"] > 0.9
    assert json.loads(nearwood(line + " --group who").out)["scores"]["r2"] < 0.1


def test_compare(nearwood):
    result = json.loads(
        nearwood("compare penguins.csv --target target --json --plot race.png --n-estimators 9").out
    )
    assert [row["model"] for row in result["models"]] == [
        "cart",
        "id3",
        "c45",
        "forest",
        "knn",
        "sklearn-tree",
        "sklearn-forest",
        "sklearn-knn",
    ]
    assert all(row["scores"]["accuracy"] > 0.9 and row["bytes"] for row in result["models"])
    assert Path("race.png").read_bytes().startswith(b"\x89PNG")
    assert "R²" in nearwood("compare penguins.csv --target body_mass_g --models knn,sklearn-tree").out


def test_rank(nearwood):
    rows = "1,1,1.5,yes\n1,1,2.5,yes\n1,0,3.5,no\n0,1,4.5,no\n0,1,5.5,no\n"
    write("fish.csv", "no surfacing,flippers,length,fish\n" + rows)
    columns = json.loads(nearwood("rank fish.csv --target fish --json").out)["columns"]
    assert [(c["column"], c["split"]) for c in columns[:2]] == [
        ("length", "<= 3"),
        ("no surfacing", "2 values"),
    ]
    assert_allclose([c["gain"] for c in columns], [0.97095, 0.41997, 0.17095], atol=1e-5)
    assert nearwood("rank penguins.csv --target body_mass_g").out.splitlines()[2].startswith("target")


def test_columns_with_many_values_do_not_lead_by_chance(nearwood, rng):
    sex = rng.integers(2, size=600)
    tickets = [f"T{number}" for number in rng.integers(800, size=600)]
    table = pd.DataFrame({"ticket": tickets, "sex": sex, "y": sex ^ (rng.random(600) < 0.2)})
    table.to_csv("ship.csv", index=False)
    for task in "classification", "regression":
        assert nearwood(f"rank ship.csv --target y --task {task}").out.splitlines()[2].startswith("sex")


def test_names_and_tickets_do_not_lead_on_the_titanic(nearwood, shared):
    ranked = json.loads(nearwood(f"rank {shared}/data/small/titanic.csv --target target --json").out)
    assert {row["column"] for row in ranked["columns"][:3]} == {"Sex", "Pclass", "Fare"}


def test_show(nearwood, penguins, model):
    assert nearwood("show m").out.strip() == nw.export_text(model).strip()
    assert ast.literal_eval(nearwood("show m --format dict").out) == nw.export_dict(model)
    database = sqlite3.connect(":memory:")
    penguins.to_sql("t", database)
    answers = database.execute(f"SELECT {nearwood('show m --format sql').out} FROM t").fetchall()
    database.close()
    assert [label for (label,) in answers] == model.predict(penguins.iloc[:, :-1]).tolist()
    assert "Gentoo" in nearwood("show m --format rules --class Gentoo").out
    marks = {"png": b"PNG", "svg": b"<svg", "dot": b"digraph", "c": b"double", "py": b"def ", "onnx": b"Tree"}
    for extension, mark in marks.items():
        nearwood(f"show m -o tree.{extension}")
        assert mark in Path(f"tree.{extension}").read_bytes()
    nearwood("fit penguins.csv --target target --model knn -o k")
    assert "gower" in nearwood("show k").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit penguins.csv --target tagret -o n", "Did you mean 'target'?"),
        ("fit penguins.csv -o n", "--target"),
        ("fit nowhere.csv --target y -o n", "nowhere.csv"),
        ("fit penguins.csv --target target -o penguins.csv", "is an input"),
        ("fit penguins.csv --target target -o no/m", "no such folder"),
        ("fit penguins.csv --target target -o n --model svm", "'svm'"),
        ("fit penguins.csv --target target -o n -k 3", "--n-neighbors does not apply"),
        ("fit penguins.csv --target target -o n --criterion luck", "luck"),
        ("fit penguins.csv --target bill_depth_mm -o n --model c45", "only predicts classes"),
        ("fit penguins.csv --target target --task regression -o n", "'Adelie'"),
        ("fit penguins.csv --labels short.csv -o n", "2 labels for 344 rows"),
        ("fit penguins.csv --target target -o n --memory-limit 1GB", "Parquet"),
        ("predict penguins.csv m", "not a file written by"),
        ("evaluate m --target target", "is a saved model"),
        ("evaluate m penguins.csv --max-depth 2", "scored as it is"),
        ("fit penguins.csv --target target --weight island -o n", "--weight needs numbers"),
        ("fit penguins.csv --target target --weight body_mass_g -o n", "data row 4 "),
        ("fit penguins.csv --target target -o /dev/stdout", "Name a file"),
        ("predict m penguins.csv -o n.xlsx", ".parquet"),
        ("predict m short.csv", "lacks 'island'"),
        ("predict m penguins.csv -o m", "is an input"),
        ("evaluate penguins.csv --target target --group island", "3 groups"),
        ("compare penguins.csv --target target --models kart", "Did you mean 'cart'?"),
        ("show m --format sql --max-depth 1", "--max-depth"),
    ],
)
def test_mistakes(refused, model, line, message):
    write("short.csv", "target\na\nb\n")
    assert message in refused(line)
    assert not Path("n").exists()


def test_a_failed_prediction_leaves_the_old_output(refused, penguins, model):
    penguins.astype({"year": str}).replace("2009", "soon").to_csv("bad.csv", index=False)
    write("out.csv", "old")
    before = set(Path().iterdir())
    assert "'soon'" in refused("predict m bad.csv -o out.csv")
    assert Path("out.csv").read_text() == "old" and set(Path().iterdir()) == before


def test_a_lack_of_memory_says_how_much_and_what_to_do(refused, monkeypatch):
    monkeypatch.setattr(nw.DecisionTreeClassifier, "fit", lambda *_: np.empty(1 << 58))
    assert "--memory-limit" in refused("fit penguins.csv --target target -o m")


@pytest.mark.parametrize(
    ("package", "file", "extra"), [("onnx", "tree.onnx", "onnx"), ("matplotlib", "tree.png", "plot")]
)
def test_a_missing_extra_is_named(refused, model, monkeypatch, package, file, extra):
    monkeypatch.setitem(sys.modules, package, None)
    assert f"nearwood[{extra}]" in refused(f"show m -o {file}")


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nearwood", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert "evaluate" in ran.stdout and "numpy" not in ran.stderr
