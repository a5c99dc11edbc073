"""`--model forest`, through every command."""

import io
import json

import pandas as pd
from export.running import imported

import nearwood as nw

FIT = "fit penguins.csv --target target --model forest --n-estimators 5 -o m"


def test_a_forest_is_fitted_and_used(nearwood):
    facts = json.loads(nearwood(f"{FIT} --max-features 3 --max-samples 0.5 --json").out)
    forest = nw.load("m")
    assert (facts["model"], facts["trees"]) == ("RandomForestClassifier", 5)
    assert (forest.max_features, forest.max_samples) == (3, 0.5)
    rows = pd.read_csv("penguins.csv")[list(forest.feature_names_in_)]
    predicted = pd.read_csv(io.StringIO(nearwood("predict m penguins.csv").out)).iloc[:, 0]
    assert predicted.tolist() == forest.predict(rows).tolist()
    assert json.loads(nearwood("evaluate m penguins.csv --json").out)["scores"]["accuracy"] > 0.9
    line = "evaluate penguins.csv --target body_mass_g --model forest --n-estimators 9 --json"
    assert json.loads(nearwood(line).out)["scores"]["r2"] > 0.7


def test_show_gives_code_for_the_forest_and_pictures_of_its_trees(nearwood, refused):
    nearwood(FIT)
    forest = nw.load("m")
    assert "trees 5" in nearwood("show m").out
    assert nearwood("show m --tree 4").out.strip() == nw.export_text(forest[4]).strip()
    rows = pd.read_csv("penguins.csv")[list(forest.feature_names_in_)]
    predict = imported(nearwood("show m --format python").out)["predict"]
    assert list(map(predict, rows.to_dict("records"))) == forest.predict(rows).tolist()
    assert "--tree 0" in refused("show m --format rules")
    assert "--tree" in refused("show m --format sql --answer leaf")
    assert "0 to 4" in refused("show m --tree 5")


def test_options_of_other_models_are_refused(refused):
    assert "--pruning does not apply to forest" in refused(f"{FIT} --pruning post")
    assert "--validation serves trees" in refused(f"{FIT} --validation penguins.csv")
    assert "max_features" in refused(f"{FIT} --max-features many")


def test_a_memory_limit_gives_the_same_forest(nearwood):
    pd.read_csv("penguins.csv").to_parquet("penguins.parquet")
    line = FIT.replace(".csv", ".parquet")
    nearwood(line)
    expected = nearwood("predict m penguins.parquet --proba").out
    nearwood(f"{line} --memory-limit 1GB")
    assert nearwood("predict m penguins.parquet --proba").out == expected
