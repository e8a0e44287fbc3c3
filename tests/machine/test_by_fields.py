import pickle

from pacc import Expr, Op, Ref, Step, Template
from pacc_runtime.text.places import Place


def test_parts_are_equal_by_kind_and_fields_but_not_by_place():
    assert Ref("a") == Ref("a", at=Place(3))
    assert Ref("a") != Ref("b")
    assert Expr("a") != Template("a")
    assert len({Ref("a"), Ref("a", at=Place(3)), Expr("a"), Template("a")}) == 3


def test_a_part_prints_and_pickles_by_its_fields():
    assert repr(Op("t", {"x": Ref("a")})) == "Op(tool='t', args={'x': Ref(step_id='a')}, generate=None)"
    step = Step("a", [Op("t")])
    assert pickle.loads(pickle.dumps(step)) == step
