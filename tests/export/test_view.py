import inspect

import pytest
import sklearn.tree
from export.models import cart
from sklearn.exceptions import NotFittedError

import nearwood as nw

TREE_EXPORTS = ["export_text", "export_dict", "export_rules", "export_graphviz", "export_svg", "plot_tree"]


TREE_EXPORTS += ["export_sql", "export_c", "export_python", "export_onnx", "to_sklearn"]


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_scikit_learns_parameters_are_accepted(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (nw, sklearn.tree))
    for key, parameter in theirs.items():
        assert ours[key].kind == parameter.kind
        assert ours[key].default == parameter.default or (name, key) == ("plot_tree", "max_depth")


@pytest.mark.parametrize("name", TREE_EXPORTS)
def test_only_fitted_trees(name):
    with pytest.raises(NotFittedError):
        getattr(nw, name)(nw.ID3Classifier())
    with pytest.raises(TypeError, match="takes a nearwood tree"):
        getattr(nw, name)(nw.KNeighborsClassifier())


@pytest.mark.parametrize(
    "options", [{"feature_names": ["a", "b"]}, {"class_names": ["a"]}, {"max_depth": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        nw.export_text(cart([1, 2], [0, 1]), **options)
