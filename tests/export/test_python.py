from datetime import date, time

import numpy as np
import pandas as pd
import pytest
from export.models import answers, case, every_model
from export.running import imported

import nearwood as nw


@every_model
def test_python(kind):
    model, X = case(kind)
    X = X[::8] if kind == "deep" else X
    module, rows = imported(nw.export_python(model)), X.to_dict("records")
    leaves, outputs = answers(model, X)
    assert [module["leaf"](list(row.values())) for row in rows] == leaves.tolist()
    assert list(map(module["predict"], rows)) == model.predict(X).tolist()
    for output, (_, shares) in enumerate(outputs):
        if shares is not None:
            found = map(module["predict_proba"], rows)
            assert [each[output] if len(outputs) > 1 else each for each in found] == shares.tolist()


def test_python_takes_plain_rows_and_names_bad_cells():
    X = {"day": [date(2020, 1, 1), date(2020, 1, 3)] * 2, "x": [0, 0, 1, 1]}
    labels = [date(2000, 1, day) for day in (1, 2, 3, 4)]
    predict = imported(nw.export_python(nw.DecisionTreeClassifier().fit(pd.DataFrame(X), labels)))["predict"]
    assert predict({"x": np.float32(1), "day": "2020-01-02T00:00:01", "extra": 0}) == labels[3]
    assert predict([date(2020, 1, 2), 0]) == labels[0]
    assert predict([None, pd.NA]) == predict([pd.NaT, np.nan])
    with pytest.raises(ValueError, match="Column 'x' cannot hold 'one'"):
        predict([None, "one"])


@pytest.mark.parametrize("cells", [pd.cut([1, 5, 9], 3), [time(1), time(5, 30), time(9)]])
def test_python_takes_bins_and_times_of_day(cells):
    model = nw.DecisionTreeClassifier().fit(pd.DataFrame({"x": cells}), [0, 1, 2])
    assert [imported(nw.export_python(model))["predict"]([cell]) for cell in cells] == [0, 1, 2]
