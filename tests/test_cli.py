"""The command-line interface, on well-formed, unusual and malformed input files."""

import csv
import io
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model

import boostcore
from boostcore import load
from boostcore.cli import main

FAST_FIT_ARGS = ("--set", "learning_rate=0.5", "--set", "n_iter_no_change=3")


def make_churn_data(n_rows=300):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "city": rng.choice(["Paris", "São Paulo", "None"], n_rows),
            "signup": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(0, 600, n_rows), "D"),
            "age": pd.array(rng.integers(18, 80, n_rows), "Int64"),
            "score": rng.normal(size=n_rows).round(3),
            "member": rng.random(n_rows) < 0.5,
        }
    )
    churn_score = table["score"] + (table["city"] == "Paris") + (table["signup"].dt.year > 2023)
    table["churn"] = np.where(churn_score + table["member"] + table["age"] / 60 > 2, "yes", "no")
    table.loc[::17, "age"] = None
    return table


TABLE = make_churn_data()


def format_csv(table=TABLE, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capfd):
    """Return a function that runs the CLI in `tmp_path`, after writing `content` to in.csv.

    It returns stdout, or the one-line error message if `expect_error` is True. Its `stderr`
    attribute holds the standard error of the last call.
    """
    monkeypatch.chdir(tmp_path)

    def run_command(*args, content=None, expect_error=False):
        if content is not None:
            (tmp_path / "in.csv").write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        try:
            exit_code = main(list(map(str, args)))
        except SystemExit as error:
            exit_code = error.code
        stdout, stderr = capfd.readouterr()
        assert bool(exit_code) == expect_error, stderr
        if expect_error:
            assert re.fullmatch("boostcore: error: .*\n", stderr)
        run_command.stderr = stderr
        return stderr if expect_error else stdout

    return run_command


def run_train(run_cli, content, *options, **run_options):
    args = ("train", "in.csv", "--target", "churn", "--out", "model", *FAST_FIT_ARGS, *options)
    return run_cli(*args, content=content, **run_options)


@pytest.fixture(scope="module")
def reference_model():
    model = boostcore.GradientBoostingClassifier(learning_rate=0.5, n_iter_no_change=3)
    return model.fit(TABLE.drop(columns="churn"), TABLE["churn"])


def parse_csv(output):
    return pd.read_csv(io.StringIO(output), engine="pyarrow", keep_default_na=False)


def test_best_preset_prints_members_and_matches_estimator(run_cli):
    options = ("--preset", "best", "--time-limit", "1e6", "--categorical", "age")
    output = run_train(run_cli, format_csv(), *options)
    reference = boostcore.GradientBoostingClassifier(
        preset="best", learning_rate=0.5, n_iter_no_change=3, categorical_features=["age"]
    ).fit(TABLE.drop(columns="churn"), TABLE["churn"])
    assert all(f"\n  {member['name']}  " in output for member in reference.members_)
    assert f"Held-out rows: loss {reference.members_[-1]['average_loss']:.4g}," in output
    assert load("model").target_name == "churn"
    predictions = parse_csv(run_cli("predict", "model", "in.csv", "--proba"))
    np.testing.assert_allclose(predictions["proba_yes"], reference.predict_proba(TABLE)[:, 1])


@pytest.mark.parametrize("first_file", ["in.csv", "first.parquet"])
def test_best_preset_reads_files_with_different_column_types(run_cli, first_file):
    TABLE[:150].astype({"city": "category", "age": "Float32"}).to_parquet("first.parquet")
    TABLE[150:].assign(signup=TABLE["signup"].dt.date).to_parquet("second.parquet")
    options = ("--target", "churn", "--preset", "best", "--set", "n_estimators=2", "--out")
    run_cli("train", first_file, "second.parquet", *options, "a", content=format_csv(TABLE[:150]))
    run_cli("train", "in.csv", *options, "b", content=format_csv())
    np.testing.assert_array_equal(load("a").predict_proba(TABLE), load("b").predict_proba(TABLE))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--preset best --method forest", "--preset requires --method boosting"),
        ("--preset best --set preset=plain", "--preset is best, but --set has preset=plain"),
        ("--time-limit 0", "time_limit"),
    ],
)
def test_invalid_preset_and_time_limit_options(run_cli, options, message):
    assert message in run_train(run_cli, format_csv(), *options.split(), expect_error=True)


def test_train_prints_inferred_types_and_matches_estimator(run_cli, reference_model):
    output = run_train(run_cli, format_csv())
    for line in ("categories: 'city'", "dates: 'signup'", "numbers: 'age', 'score', 'member'"):
        assert line in output
    assert "classification of 'churn' into 'no', 'yes' (inferred" in output
    assert "Validation: 6-fold cross-validation on random rows" in output
    loss = reference_model.history_["validation_loss"][reference_model.n_estimators_ - 1]
    assert re.search(rf"Held-out rows: loss {loss:.4g}, accuracy 0\.\d+, auc 0\.9", output)
    assert_same_model(reference_model._copy_with_model(load("model")), reference_model)


HEADER, *LINES = format_csv().splitlines(keepends=True)
# Variant name -> (file content, the options that it requires). Each must be read as `TABLE`.
EQUIVALENT_FILES = {
    "semicolons": (format_csv(sep=";"), ()),
    "tabs": (format_csv(sep="\t"), ()),
    "decimal commas": (format_csv(sep=";", decimal=","), ("--decimal", ",")),
    "byte order mark": (format_csv().encode("utf-8-sig"), ()),
    "excel": (f"Sums in €\n{format_csv()}".encode("cp1252"), ("--encoding", "cp1252")),
    "utf-16": (format_csv(sep="\t").encode("utf-16"), ("--encoding", "utf-16")),
    "compact dates": (format_csv(date_format="%Y%m%d"), ("--date-format", "%Y%m%d")),
    "windows": (format_csv().replace("\n", "\r\n"), ()),
    "title": ("Customers\n\n" + format_csv(), ()),
    "padded title": ("Customers,,,,,\n" + format_csv(), ("--skip", "1")),
    "empty rows": ("".join([HEADER, *LINES[:9], "\n,,,,,\n", *LINES[9:], ",,,,,\n"]), ()),
    "spaces": (format_csv().replace(",", ", "), ()),
    "quotes": (format_csv(quoting=csv.QUOTE_ALL), ()),
    "index": (TABLE.to_csv(), ()),
    "uppercase names": (HEADER.upper() + "".join(LINES), ()),
    "uppercase values": (format_csv().replace("Paris", "PARIS").replace("True", "TRUE"), ()),
    "combining accents": (format_csv().replace("ã", "a\N{COMBINING TILDE}"), ()),
    "two-digit years": (format_csv(date_format="%d/%m/%y"), ("--date-format", "%d/%m/%y")),
    **{
        missing_token: (format_csv(na_rep=missing_token), ())
        for missing_token in ("NA", "n/a", "NULL", "None", "?", "#N/A")
    },
    **{
        date_format: (format_csv(date_format=date_format), ())
        for date_format in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%Y-%m-%dT01:00:00+01:00",
        )
    },
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_csv_variants_match_clean_file(run_cli, reference_model, variant):
    content, options = EQUIVALENT_FILES[variant]
    reference_model.save("reference")
    run_train(run_cli, content, *options)
    for model_path in ("model", "reference"):
        actual = parse_csv(run_cli("predict", model_path, "in.csv", "--proba", *options))
        np.testing.assert_array_equal(actual["prediction"], reference_model.predict(TABLE))
        np.testing.assert_array_equal(
            actual[["proba_no", "proba_yes"]], reference_model.predict_proba(TABLE)
        )


def format_csv_with_value(name, value, table=TABLE, row=5):
    table = table.astype({name: str}).reset_index(drop=True)
    table.loc[row, name] = value
    return format_csv(table)


LONG_TABLE = pd.concat([TABLE] * 100)
# Variant name -> (file content, regular expression for the error message).
MALFORMED_FILES = {
    "decimal commas": (
        format_csv(sep=";", decimal=","),
        "'score' .* numbers, but contains .* --decimal ,",
    ),
    "non-numeric value": (
        format_csv_with_value("score", "about 3"),
        "'score' .* contains 'about 3'",
    ),
    "late non-numeric value": (
        format_csv_with_value("score", "#DIV/0!", LONG_TABLE, 29_000),
        "'score' .* contains '#DIV/0!'",
    ),
    "percentages": (
        format_csv(TABLE.assign(score=TABLE["score"].astype(str) + "%")),
        "'score' .* numbers",
    ),
    "invalid date": (
        format_csv_with_value("signup", "soon"),
        "'signup' .* dates, but contains 'soon'",
    ),
    "two-digit years": (format_csv(date_format="%d/%m/%y"), "'signup' .* dates.* --date-format"),
    "ambiguous dates": (
        format_csv(TABLE[TABLE["signup"].dt.day < 13], date_format="%d/%m/%Y"),
        "month first",
    ),
    "padded title": (
        "Customers,,,,,\n" + format_csv(),
        "there is a title above the header, set --skip",
    ),
    "short line": (HEADER + "Paris,1\n" + "".join(LINES), "Line 2 has 2 field"),
    "late short line": (format_csv(LONG_TABLE) + "Paris,1\n", "Line: 30002"),
    "latin-1": (format_csv().encode("latin-1"), "not in utf-8. Set --encoding"),
    "long last line": (format_csv() + "a,b,c,d,e,f,g\n", "Line 302 has 7 field"),
    "mixed line ends": (format_csv().replace("\n", "\r\n", 5), "line ends"),
    "spreadsheet error in booleans": (
        format_csv_with_value("member", "#REF!").replace("False", "True"),
        "'member' .* '#REF!'",
    ),
    "no rows": (HEADER, "has no rows"),
    "empty file": ("", "is empty"),
    "duplicate names": (format_csv().replace("age", "city", 1), "several columns named 'city'"),
    "missing column": (format_csv(TABLE.drop(columns=["churn", "city"])), "has no column"),
    "not parquet": (b"PAR1 and no more", "Cannot read in.csv"),
}


@pytest.mark.parametrize("variant", MALFORMED_FILES)
def test_malformed_csv_reports_cause_and_preserves_output(
    run_cli, reference_model, tmp_path, variant
):
    content, message = MALFORMED_FILES[variant]
    reference_model.save("model")
    (tmp_path / "out.csv").write_text("existing content")
    model_bytes = (tmp_path / "model").read_bytes()
    assert re.search(message, run_train(run_cli, content, expect_error=True))
    assert re.search(
        message, run_cli("predict", "model", "in.csv", "--out", "out.csv", expect_error=True)
    )
    assert (tmp_path / "model").read_bytes() == model_bytes
    assert (tmp_path / "out.csv").read_text() == "existing content"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (format_csv(), ("--target", "chrun"), "no column 'chrun'. Did you mean 'churn'"),
        (format_csv(), ("--set", "num_leaves=3"), "Use max_leaf_nodes"),
        (format_csv(), ("--set", "learning_rate=fast"), "learning_rate must be"),
        (format_csv(), ("--set", "depth"), "is not name=value"),
        (format_csv(), ("--task", "regression"), "must contain numbers"),
        (format_csv(), ("--out", "in.csv"), "would overwrite the input"),
        (format_csv(), ("--out", "absent/model"), "does not exist"),
        (format_csv_with_value("churn", ""), (), "'churn' of in.csv has no value in data row 6"),
        (
            format_csv_with_value("churn", "Yes"),
            (),
            "'churn' contains both .*'Yes'.* --categorical",
        ),
        (format_csv(date_format="%d/%m/%y"), ("--date-format", "%d/%m/%Y"), "should contain dates"),
        (format_csv(date_format="%d/%m/%Y"), ("--date-format", "%m/%d/%Y"), "should contain dates"),
        (format_csv(), ("--encoding", "klingon"), "no encoding 'klingon'"),
        (None, (), "in.csv does not exist"),
    ],
    ids=lambda value: "" if isinstance(value, str) and "\n" in value else None,
)
def test_invalid_train_arguments_report_error(run_cli, content, options, message):
    assert re.search(message, run_train(run_cli, content, *options, expect_error=True))


def test_predict_uses_column_types_of_model(run_cli):
    table = TABLE.assign(code=np.where(TABLE["churn"] == "yes", "007", TABLE["city"]))
    output = run_train(run_cli, format_csv(table), "--categorical", "age")
    assert "categories: 'city', 'age', 'code'" in output
    numeric_code_rows = table[table["code"] == "007"].assign(city="Oslo", age=None)
    output = run_cli("predict", "model", "in.csv", content=format_csv(numeric_code_rows))
    assert set(parse_csv(output)["prediction"]) == {"yes"}
    assert "Column 'city' has new categories, such as 'Oslo'" in run_cli.stderr


def test_explicit_categorical_columns_preserve_text(run_cli):
    table = TABLE.assign(
        age=["1.1", "1.10", "NA"] * 100, city=["NA", "na", "", "EU"] * 75, score=[7, 8] * 150
    )
    run_train(
        run_cli, format_csv(table), *(f"--categorical={name}" for name in ("age", "city", "score"))
    )
    city, _, age, score, _ = load("model").schema.features
    assert (city.categories, age.categories, score.categories) == (
        ("EU", "NA", "na"),
        ("1.1", "1.10", "NA"),
        (7, 8),
    )
    run_cli(
        "predict",
        "model",
        "in.csv",
        "--out",
        "out.csv.gz",
        content=format_csv(table.assign(score=9)),
    )
    assert "Column 'score' has new categories, such as 9" in run_cli.stderr
    assert len(pd.read_csv("out.csv.gz")) == 300


def test_single_column_file_retains_missing_rows(run_cli):
    run_train(run_cli, format_csv(TABLE[["age", "churn"]]))
    output = run_cli("predict", "model", "in.csv", content=format_csv(TABLE[["age"]]) + "\n")
    assert len(parse_csv(output)) == 300


def test_type_inference_includes_rows_after_sample(run_cli):
    n_rows = len(LONG_TABLE)
    is_after_sample = np.arange(n_rows) >= n_rows - 300
    signup = np.where(is_after_sample, "13/02/2024", "01/02/2024")
    table = LONG_TABLE.assign(
        signup=signup,
        age=np.where(is_after_sample, "0.5", "1"),
        extra=np.where(is_after_sample, "a", ""),
        more=np.where(is_after_sample, "2", ""),
    )
    output = run_train(run_cli, format_csv(table), "--set", "n_estimators=2")
    assert "categories: 'city', 'extra'\n" in output
    assert "numbers: 'age', 'score', 'member', 'more'\n" in output


@pytest.mark.parametrize(
    ("target", "labels"),
    [
        (np.arange(300) % 3, [0, 1, 2]),
        (np.arange(300) % 2 == 0, ["False", "True"]),
        (np.array(["01", "02"])[np.arange(300) % 2], ["01", "02"]),
        (np.arange(300) % 40, None),
        (np.arange(300) % 2 / 2, None),
    ],
)
def test_train_infers_task_and_labels(run_cli, target, labels):
    run_train(run_cli, format_csv(TABLE.assign(churn=target)))
    classes = load("model").classes
    assert repr(None if classes is None else classes.tolist()) == repr(labels)


@pytest.mark.parametrize("method", ["boosting", "adaboost", "forest"])
@pytest.mark.parametrize("target", ["churn", "score"])
def test_every_method_trains_predicts_and_reports(run_cli, tmp_path, method, target):
    TABLE[:100].to_parquet("a.parquet")
    TABLE[100:].to_csv("b.csv", index=False)
    args = ("--target", target, "--out", "model", "--method", method, "--set", "n_estimators=9")
    assert re.search(r"Held-out rows: \w.* \d", run_cli("train", "a.parquet", "b.csv", *args))
    run_cli("predict", "model", "a.parquet", "b.csv", "--out", "out.parquet")
    actual = pd.read_parquet("out.parquet")["prediction"]
    np.testing.assert_array_equal(actual, load("model").predict(TABLE))
    run_cli("report", "model", "b.csv", "--out", "report.svg")
    assert "The 200 rows of X" in (tmp_path / "report.svg").read_text(encoding="utf-8")


def test_predict_writes_shap_values_and_id_columns(run_cli, reference_model):
    reference_model.save("model")
    table = TABLE.assign(key=[f"{i:05}" for i in range(300)], unused="a,b")
    output = run_cli(
        "predict",
        "model",
        "in.csv",
        "--shap",
        "--id",
        "key",
        "--id",
        "age",
        content=format_csv(table),
    )
    assert output.splitlines()[2].startswith(f"00001,{TABLE['age'][1]},")
    actual = parse_csv(output).filter(regex="shap_|expected")
    np.testing.assert_allclose(
        actual.sum(axis=1), reference_model.decision_function(TABLE), atol=1e-9
    )


def test_model_without_feature_names_matches_columns_by_position(run_cli):
    X = TABLE[["score", "member"]].to_numpy(float)
    model = boostcore.GradientBoostingRegressor(n_estimators=3).fit(X, X.sum(axis=1))
    model.save("model")
    output = run_cli(
        "predict",
        "model",
        "in.csv",
        "--id",
        "city",
        content=format_csv(TABLE[["score", "city", "member"]]),
    )
    np.testing.assert_array_equal(parse_csv(output)["prediction"], model.predict(X))
    run_failing_predict = partial(run_cli, "predict", "model", "in.csv", expect_error=True)
    assert "takes 2 columns by position" in run_failing_predict()
    assert "contains numbers" in run_failing_predict(content="1.5,0\n2,1\n")
    assert "Line 3 has 2" in run_failing_predict(content="a\n1\nb,c\n2,1\n")
    assert "needs a classifier" in run_failing_predict("--proba")


def test_special_characters_in_names_and_values_are_escaped(run_cli, tmp_path):
    names = {
        "city": '"); DROP TABLE t; --',
        "age": "$x^{$",
        "score": "=1+1",
        "member": "^a.*$\x1b[2J",
    }
    table = TABLE.rename(columns=names).assign(
        churn=TABLE["churn"].map({"yes": "=cmd()", "no": "_$\\no$"})
    )
    path = tmp_path / "it's [a]*.csv".replace("*", "" if sys.platform == "win32" else "*")
    path.write_text(format_csv(table), encoding="utf-8")
    (tmp_path / "it's a.csv").write_text("other\n1\n")
    output = run_cli("train", path, "--target", "churn", "--out", "model", *FAST_FIT_ARGS)
    assert "Read 300 rows" in output
    assert "\x1b" not in output
    header, *rows = csv.reader(io.StringIO(run_cli("predict", "model", path, "--id", "=1+1")))
    assert header == ["'=1+1", "prediction"]
    assert {row[1] for row in rows} == {"'=cmd()", "_$\\no$"}
    assert [float(row[0]) for row in rows] == TABLE["score"].tolist()
    run_cli("report", "model", path, "--out", "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")


def test_demo_trains_and_writes_report(run_cli, tmp_path):
    assert float(re.search(r"test rows: .* accuracy ([\d.]+)", run_cli("demo"))[1]) > 0.93
    assert (tmp_path / "boostcore-demo.png").read_bytes().startswith(b"\x89PNG")
    run_cli("report", "boostcore-demo.model", "--out", "model_only.PNG")
    message = run_cli("report", "boostcore-demo.model", "--out", "a.gif", expect_error=True)
    assert "must end in" in message


def test_help_does_not_import_numpy():
    command = [sys.executable, "-P", "-X", "importtime", "-m", "boostcore", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr


def test_predict_exits_silently_on_broken_pipe(reference_model, tmp_path):
    reference_model.save(tmp_path / "model")
    LONG_TABLE.to_csv(tmp_path / "in.csv")
    command = [sys.executable, "-Pm", "boostcore", "predict", "model", "in.csv", "--proba"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"prediction,proba_no,proba_yes\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("n_duplicated", [300, 150], ids=["all", "half"])
def test_forest_validation_is_not_inflated_by_duplicate_rows(run_cli, n_duplicated):
    table = TABLE.assign(churn=np.random.default_rng(0).integers(0, 2, 300))
    content = format_csv(pd.concat([table, table[:n_duplicated], table[:n_duplicated]]))
    args = ("train", "in.csv", "--target", "churn", "--out", "model", "--method", "forest")
    output = run_cli(*args, content=content)
    assert re.search(r"Held-out rows: .* accuracy 0\.[3-5]", output)
