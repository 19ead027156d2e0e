"""Which columns are ids, paths, labels, patients and splits, in tables of any format."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpsim as package
from gpsim import InputError, Store
from gpsim.annotate.answers import read_sheet
from gpsim.data.reading.columns import Expected
from gpsim.data.reading.matrix_files import read_matrix
from gpsim.data.reading.roles import parse_roles
from gpsim.data.reading.sources import read_source
from tests import toys
from tests.test_tables import features, text_file
from tests.toys import IDS


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, *options):
    """Read a table whose lines are written between spaces."""
    return read_source(text_file(text.replace(" ", "\n").replace("~", " ")), roles=parse_roles(options))


def stored():
    with Store("store.h5") as store:
        return store.items, {name: view.features for name, view in store.views.items()}


@pytest.mark.parametrize(
    "header",
    [
        *("patient_id", "PatientID", "Patient~ID", "subject", "case_id", "Study-ID", "lesion_id", "MRN"),
        *("StudyInstanceUID", "participant", "patient.no"),
    ],
)
def test_a_column_of_patients_is_the_group(header):
    items = read(f"id,label,{header},age a,x,7,50 b,y,7,51 c,x,8,60")
    written = header.replace("~", " ")
    assert (items.groups, items.group_sources) == (["7", "7", "8"], [f"the column {written!r}"])
    assert items.columns == {written: ["7", "7", "8"], "age": ["50", "51", "60"]}


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("id,patient,study_id a,p1,s1 b,p2,s1 c,p2,s2 d,p3,s2 e,p4,s3", "p1 p1 p1 p1 p4"),
        ("id,MRN,group a,1,g1 b,1,g2 c,2,g2 d,3,g3 e,3,", "g1 g1 g1 g3 g3"),
        ("id,patient,lesion_id a,p1,1 b,p1,2 c,p2,1 d,p3,1 e,p3,2", "p1 p1 p2 p3 p3"),
        ("id,patient,study_id a,p1,baseline b,p1,later c,p2,baseline", "p1 p1 p2"),
        ("id,patient,study_id a,p1,LIDC b,p1,LIDC c,p2,LIDC", "p1 p1 p2"),
        (
            "id,patient,case_id a,p1,unknown b,p2,unknown c,NA,c1 d,N/A,c1 e,-,#N/A",
            "p1 p2 case_id~c1 case_id~c1 ",
        ),
        ("id,patient,lesion_id a,7,1 b,7,2 c,,7", "7 7 lesion_id~7"),
        ("id,patient a,NA b,NA c,p1", "  p1"),
        ("id,group a,NA b,NA c,EU", "NA NA EU"),
        ("id,study_id a,LIDC b,LIDC", " "),
        ("id,case a,yes b,no c,yes", "  "),
    ],
)
def test_items_that_share_any_real_value_are_one_group(text, groups):
    assert read(text).groups == [name.replace("~", " ") for name in groups.split(" ")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,label,MRN,set a,x,7,train b,x,7,test c,x,8,test", "'MRN'.*two sides.*'7'"),
        ("id,group,patient a,A,1 b,A,2 c,B,1 d,B,2", "'group' and the column 'patient'.*--column group="),
        ("id,group a,p1 b, c, d,p2 e,", "stands once"),
        ("id,subset a,train b,tset", "line 3: the subset is 'tset'"),
        ("id,set,usage a,train,test b,test,train", "'set', 'usage'.*--column split=set"),
        ("id,diagnosis,target a,nevus,0 b,wart,0 c,melanoma,1", "--column label=diagnosis"),
        ("name,kind a,x b,y", "--column ROLE=HEADER"),
        ("id,A,B,male,female a,1,0,1,0 b,0,1,1,0 c,1,0,0,1", "'A', 'B', or in 'male', 'female'"),
    ],
)
def test_doubtful_columns_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        read(text)


@pytest.mark.parametrize("header", ["set", "Subset", "partition", "train/test", "Usage"])
def test_a_column_of_marks_is_the_split(header):
    assert read(f"id,{header} a,Training b,val c,test_set d,").splits == {
        "split": ["train", "validation", "test", ""]
    }
    assert read(f"id,{header} a,A b,B").splits == {}
    assert read(f"id,{header},split a,train,test b,test,train").splits == {"split": ["test", "train"]}


@pytest.mark.parametrize("path", ["filename", "File~Name", "image", "image_id", "id"])
@pytest.mark.parametrize("label", ["category", "Diagnosis", "target"])
@pytest.mark.parametrize("ending", ["", ".png"])
def test_usual_headers_and_ids_without_an_extension(path, label, ending):
    Path("images").mkdir()
    paths = [Path("images/a.1.png"), Path("images/b.png")]
    for file in paths:
        file.touch()
    table = text_file(f"{path},{label}\nb{ending},y\na.1{ending},x".replace("~", " "), "images/t.csv")
    items = read_source(table, needs_images=True)
    assert (items.paths, items.labels) == (paths[::-1], ["y", "x"])
    assert read_source(Path("images"), table).labels == ["x", "y"]


def test_the_roles_own_names_come_first():
    Path("b.png").touch()
    items = read("image_id,path,image,category,label 1,a.png,b.png,big,x")
    assert (items.ids, items.paths, items.labels) == (["a.png"], [Path("a.png")], ["x"])
    assert items.columns == {"image_id": ["1"], "image": ["b.png"], "category": ["big"]}
    assert read("id,image,label a,elsewhere.png,x").paths == []


def test_one_hot_labels():
    items = read("image,MEL,NV,UNK,age,biopsy a,0.0,1.0,0.0,50,1 b,1.0,0.0,0.0,60,1")
    assert (items.ids, items.labels, list(items.columns)) == (["a", "b"], ["NV", "MEL"], ["age", "biopsy"])
    assert read("id,A,B a,1,0 b,0,0", "label=A", "label=B").labels == ["A", ""]
    with pytest.raises(InputError, match="line 3"):
        read("id,A,B a,1,0 b,1,1", "label=A", "label=B")


def test_named_columns_replace_the_usual_ones():
    text = "Nr,Bild,label,Grad,MRN,Haus,Teil,Befund 1,a.png,x,I,7,A,train,gut 2,b.png,y,II,7,B,test,"
    items = read(text, "id=nr", "path=Bild", "label=Grad", "group=Haus", "split=Teil", "text=Befund")
    assert (items.ids, items.paths, items.labels) == (["1", "2"], [Path("a.png"), Path("b.png")], ["I", "II"])
    assert (items.groups, items.splits, items.texts) == (
        ["A", "B"],
        {"split": ["train", "test"]},
        ["gut", ""],
    )
    assert list(items.columns) == ["label", "MRN", "Haus"]
    items = read(text, "label=", "group=", "split=")
    assert (items.labels, items.groups, items.splits) == (["", ""], ["", ""], {})
    for option, words in [
        ("label=Grade", "'Grade'.*'Grad'"),
        ("group=Hof", "'Hof'"),
        ("split=Part", "'Part'"),
        ("lable=Grad", "Did you mean 'label'"),
        ("Grad", "ROLE=HEADER"),
    ]:
        with pytest.raises(InputError, match=words):
            read(text, option)


def test_a_file_of_labels_brings_its_patients_and_columns(gpsim, images):
    rows = [(path.name, path.parent.name, f"p{i // 2}", i) for i, path in enumerate(images)]
    toys.write_csv(Path("t.csv"), [("Bild", "Klasse", "Patient ID", "age"), *rows[::-1]])
    index = "index images --labels t.csv -o store.h5 --descriptors gch"
    gpsim(index, fails="--column id=HEADER")
    gpsim(f"{index} --column id=Bild", fails="--column label=HEADER")
    said = gpsim(f"{index} --column id=Bild --column label=Klasse").err
    assert "12 groups come from the column 'Patient ID'" in said
    items, _ = stored()
    found = zip(items.paths, items.labels, items.groups, items.columns["age"], strict=True)
    assert sorted((path.name, *cells, int(age)) for path, *cells, age in found) == sorted(rows)


def test_named_columns_work_in_every_command(gpsim, images):
    rows = [(path, path.parent.name, "test" if i % 4 == 0 else "train") for i, path in enumerate(images)]
    toys.write_csv(Path("t.csv"), [("Bild", "Klasse", "Teil"), *rows])
    named = "--column path=Bild --column label=Klasse --column split=Teil"
    gpsim(f"index t.csv -o store.h5 --descriptors gch {named}")
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    gpsim(f"classify run t.csv -o p.csv {named}")
    assert Path("p.csv").read_text() == gpsim("classify run store.h5").out
    assert package.classify("run", "t.csv", columns={"path": "Bild"}).csv() == Path("p.csv").read_text()
    assert gpsim(f"evaluate p.csv --truth t.csv --json {named}").json["correct"] == 6
    found, expected = (
        gpsim(f"search run {queries} --json").json for queries in (f"t.csv {named}", "store.h5")
    )
    assert found["map"] == expected["map"] > 0


def test_evaluate_reads_the_truth_by_named_columns(gpsim):
    text_file("id,predicted\na,x\nb,x", "p.csv")
    text_file("Bild,Klasse\na,x\nb,y")
    gpsim("evaluate p.csv --truth t.csv", fails="--column id=Bild")
    found = gpsim("evaluate p.csv --truth t.csv --column id=Bild --column label=Klasse --json").json
    assert found["accuracy"] == 0.5


def radiomics():
    values, labels = toys.features()
    names = ["original_glcm_Id", "wavelet-LH_glcm_Id", "Id", "Mean", "centroid", "Idm"]
    frame = pd.DataFrame(values, columns=names)
    outcome = np.unique(labels, return_inverse=True)[1]
    return frame.assign(ID=IDS, MRN=np.arange(60) // 2 + 900, Target=outcome), names


SAVERS = {
    "f.csv": lambda frame, path: frame.to_csv(path, index=False),
    "f.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "f.parquet": lambda frame, path: frame.to_parquet(path),
    "f.pq": lambda frame, path: frame.set_index("ID").astype({"Target": "category"}).to_parquet(path),
    "f.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.parametrize("file", SAVERS)
def test_one_table_of_items_and_features(file):
    frame, names = radiomics()
    SAVERS[file](frame, file)
    package.index(file, "store.h5", features=[file])
    items, views = stored()
    assert (items.ids, items.labels) == (IDS, list(map(str, frame.Target)))
    assert (views, list(items.columns), items.groups) == ({"f": names}, ["MRN"], list(map(str, frame.MRN)))
    with Store("store.h5") as store:
        assert_array_equal(store.vectors("f"), toys.features()[0])


@pytest.mark.parametrize("file", SAVERS)
def test_patients_and_a_split_that_only_the_features_name(file, gpsim):
    frame, names = radiomics()
    frame["set"] = np.where(np.arange(60) < 40, "train", "test")
    SAVERS[file](frame[::-1], file)
    toys.write_csv(Path("items.csv"), [("id", "label"), *zip(IDS, toys.features()[1], strict=True)])
    said = gpsim(f"index items.csv -o store.h5 --features {file}").err
    assert f"30 groups come from the column 'MRN' of {file}" in said
    assert "'Target'" in said
    items, views = stored()
    assert (views, items.groups) == ({"f": names}, list(map(str, frame.MRN)))
    assert (items.splits, items.columns) == ({"split": list(frame.set)}, {"MRN": items.groups})


def test_a_named_outcome_is_no_feature_and_rows_need_no_ids(gpsim):
    frame, names = radiomics()
    frame.rename(columns={"Target": "Relapse", "ID": "Name"}).to_csv("f.csv", index=False)
    package.index("f.csv", "store.h5", features=["f.csv"], columns={"label": "Relapse", "group": None})
    items, views = stored()
    assert (items.ids[0], views, set(items.groups)) == ("row1", {"f": names}, {""})
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    assert gpsim("classify run f.csv --features f.csv").out == gpsim("classify run store.h5").out


def test_rows_may_be_numbered_in_place_of_faulty_ids(gpsim):
    frame, names = radiomics()
    frame.assign(ID=["", *IDS[1:]]).to_csv("f.csv", index=False)
    gpsim("index f.csv -o store.h5 --features f.csv", fails=("line 2", "--column id="))
    gpsim("index f.csv -o store.h5 --features f.csv --column id=")
    items, views = stored()
    assert (items.ids[0], views) == ("row1", {"f": names})


def test_a_model_keeps_a_feature_that_now_would_be_left_out():
    text_file("id,x,Slice,MRN,category\na,1.5,7,11,3\nb,2.5,8,12,4")
    expected = Expected({"a", "b"}, 2, [], features={"x", "Slice", "category"})
    assert read_matrix(Path("t.csv"), None, expected).columns == ["x", "Slice", "category"]


def test_npz_files(gpsim):
    (values, labels), matrix = toys.features(), toys.distances()[0][..., 0]
    patients = np.arange(60) // 2
    np.savez("items.npz", ids=IDS, labels=labels.astype(str))
    np.savez("f.npz", X=values[::-1], ids=IDS[::-1], patients=patients[::-1], y=np.arange(60))
    np.savez_compressed("d.npz", one=matrix, two=2 * matrix)
    sparse.save_npz("s.npz", sparse.csr_array(values))
    gpsim("index items.npz -o store.h5 --features f.npz --features s.npz --distances d.npz")
    with Store("store.h5") as store:
        assert (store.items.labels, store.items.groups) == (list(labels), list(map(str, patients)))
        assert_array_equal(store.vectors("f"), values)
        assert_array_equal(store.vectors("s"), values)
        assert_array_equal(store.distances(range(60), range(60), ["two"])[0], 2 * matrix)
    gpsim("index items.npz -o other.h5 --features d.npz", fails="d.npz:one")
    np.savez("f.npz", X=values, ids=np.array(IDS, object))
    gpsim("index items.npz -o other.h5 --features f.npz", fails=("'ids'", "astype(str)"))


def test_parquet_with_vectors_ranges_and_gaps(monkeypatch):
    monkeypatch.setattr("gpsim.data.reading.parquet.CELLS", 4)
    frame = pd.DataFrame({"v": [[1.5, 2], [3, 4], [5, 6]], "400": [7, 8, None]})
    frame.set_axis(pd.RangeIndex(30, 0, -10, name="id")).to_parquet("f.parquet")
    matrix = features("f.parquet", ["10", "20", "30"])
    assert matrix.columns == ["v_0", "v_1", "400"]
    assert_array_equal(matrix.values, [[5, 6, np.nan], [3, 4, 8], [1.5, 2, 7]])


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.npz"])
def test_damaged_files_are_named(name):
    Path(name).write_bytes(gzip.compress(b"id,label\na,x\n" * 99)[:-9])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        read_source(Path(name))


@pytest.mark.parametrize("label", ["{}.png:0012-0034", "stack.tif:{}"])
def test_imagejs_regions_and_slices(label):
    rows = [f"{i},{label.format(name)},{i}.5,{i}" for i, name in enumerate("bac", 1)]
    matrix = features(text_file("\n".join([" ,Label,Area,Slice", *rows])), "abc")
    assert (matrix.columns, matrix.values.tolist()) == (["Area"], [[2.5], [1.5], [3.5]])


@pytest.mark.parametrize("ending", ["```", "``` ", "```,", "```\nTell me if you need more, or less."])
def test_what_follows_a_fenced_table_is_no_item(ending):
    items = read_source(text_file(f'Here it is:\n```csv\nid,text\na,"x\n```\ny"\nb,z\n{ending}\n'))
    assert (items.ids, items.texts) == (["a", "b"], ["x\n```\ny", "z"])


def test_patients_and_marks_are_no_questions():
    sheet = read_sheet(text_file("id,MRN,set,margin\na,7,train,sharp\nb,8,test,ill"))
    assert [question.name for question in sheet.questions([], range(2))] == ["margin"]


def table_of(**columns):
    """Write 60 items of two classes with these further columns."""
    pd.DataFrame({"id": IDS, "label": ["x", "y"] * 30, **columns}).to_csv("t.csv", index=False)
    return Path("t.csv")


PAIRS = np.arange(60) // 2 + 4_000_000


@pytest.mark.parametrize(
    "header",
    [
        *("mouse_id", "RID", "case_submitter_id", "group_id", "patients", "SubjectKey", "eid", "wsi_id"),
        *("bcr_patient_barcode", "nhs_number", "USUBJID", "BlockID"),
    ],
)
def test_ids_that_repeat_in_small_sets_are_groups_and_no_features(header, gpsim):
    measured = {"Euler_number": np.arange(60) % 12, "LIPID": np.arange(60) % 7 + 10.25}
    assert read_source(table_of(**{header: PAIRS}, **measured)).groups == list(map(str, PAIRS))
    Path("t.csv").rename("f.csv")
    for source in ("f.csv", table_of()):
        said = gpsim(f"index {source} -o store.h5 --force --features f.csv").err
        items, views = stored()
        assert (items.groups, views) == (list(map(str, PAIRS)), {"f": list(measured)})
        assert "keeps these other columns" not in said


@pytest.mark.parametrize(
    "columns",
    [
        {"site_id": np.arange(60) % 3},
        {"sample_id": np.arange(60)},
        {"class_id": np.arange(60) % 10},
        {"slice_number": np.arange(60) % 10},
        {"study": ["TCGA", "CPTAC", "local"] * 20},
    ],
)
def test_other_ids_are_no_groups(columns):
    assert not any(read_source(table_of(**columns)).groups)


@pytest.mark.parametrize("header", ["study", "study_id", "reader_id"])
def test_cohorts_do_not_join_their_patients(header):
    items = read_source(table_of(patient_id=PAIRS, **{header: [f"trial{n % 6}" for n in PAIRS]}))
    assert items.groups == list(map(str, PAIRS))


@pytest.mark.parametrize("header", ["patient_id", "group"])
def test_leading_zeros_do_not_part_a_patient(header):
    assert read(f"id,{header} a,007 b,7 c,70 d,P01 e,p1").groups == ["007", "007", "70", "P01", "P01"]


def test_a_split_of_ones_and_zeros(gpsim):
    assert read("id,is_test a,0 b,1").splits == {"split": ["train", "test"]}
    assert read("id,is_train,is_test a,False,True b,True,False").splits == {"split": ["test", "train"]}
    assert read("id,test a,0 b,1").splits == {}
    assert read("id,test a,0 b,1", "split=test").splits == {"split": ["train", "test"]}
    with pytest.raises(InputError, match="line 2: the held is '0'"):
        read("id,held a,0 b,1", "split=held")
    table_of(is_test=np.arange(60) // 50, fold=np.arange(60) % 5, size=np.sin(np.arange(60)))
    gpsim("index t.csv -o store.h5 --features t.csv")
    items, views = stored()
    assert (items.splits, views) == ({"split": ["train"] * 50 + ["test"] * 10}, {"t": ["size"]})


@pytest.mark.parametrize(("header", "cells"), [("cohort", ["training", "external"]), ("partition", [0, 2])])
def test_a_split_that_cannot_be_read_is_named(header, cells, gpsim):
    table_of(**{header: cells * 30})
    np.save("f.npy", toys.features()[0])
    assert f"{header!r} of t.csv is not used as a split" in gpsim("index t.csv -o s.h5 --features f.npy").err


def test_dummies_beside_possible_labels_are_refused():
    text = "filename,grade,male,female a,A,1,0 b,B,0,1 c,A,0,1 d,B,1,0"
    with pytest.raises(InputError, match=r"'male', 'female'.*--column label=grade"):
        read(text)
    assert read(text, "label=grade").labels == list("ABAB")


@pytest.mark.parametrize("spelling", [["x", "y"], [0, 1]])
def test_rows_by_position_must_agree_with_their_own_classes(spelling, gpsim):
    frame = pd.DataFrame(toys.features()[0]).add_prefix("f").assign(Target=spelling * 30)
    index = f"index {table_of()} -o store.h5 --force --features f.csv"
    frame.to_csv("f.csv", index=False)
    gpsim(index)
    frame.sample(frac=1, random_state=0).to_csv("f.csv", index=False)
    gpsim(index, fails=("'Target' disagrees", "'id'"))
    frame.assign(id=IDS).sample(frac=1, random_state=0).to_csv("f.csv", index=False)
    gpsim(index)


@pytest.mark.parametrize("key", ["names", "slides", "image_ids"])
def test_an_array_of_names_orders_the_rows(key, gpsim):
    values = toys.features()[0]
    np.savez("f.npz", features=values[::-1], feature_names=list("abcdef"), **{key: IDS[::-1]})
    gpsim(f"index {table_of()} -o store.h5 --features f.npz")
    with Store("store.h5") as store:
        assert_array_equal(store.vectors("f"), values)


def test_x_and_y_in_one_npz_file(gpsim):
    values, classes = toys.features()[0], np.arange(60) % 3
    np.savez("f.npz", X=values, y=classes)
    gpsim("index f.npz -o store.h5 --features f.npz")
    with Store("store.h5") as store:
        assert store.items.labels == list(map(str, classes))
        assert_array_equal(store.vectors("f"), values)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("status", np.where(np.arange(60) == 7, 0, np.arange(60) % 2)),
        ("label_code", np.arange(60) % 4),
    ],
)
def test_a_mistyped_or_finer_outcome_is_refused(header, cells, gpsim):
    table_of(size=np.sin(np.arange(60)), **{header: cells})
    gpsim("index t.csv -o store.h5 --features t.csv", fails=(f"features: {header!r}", "leak"))
