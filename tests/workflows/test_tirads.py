import subprocess
import sys

import pandas as pd
import pytest

from rcaf_monai.cli import main

HEADER = "patient_id,lesion_id,exam_date,composition,echogenicity,shape,margin,foci,diameter_mm"
TR4 = "solid,hypoechoic,wider than tall,smooth,none"
RESULT_COLUMNS = ["points_min", "points_max", "level_min", "level_max", "recommendation"]


def run_tirads(directory, lines, *options):
    (directory / "nodules.csv").write_text("\n".join(lines), encoding="utf-8")
    main(["tirads", str(directory / "nodules.csv"), "--output_dir", str(directory / "out"), *options])
    return pd.read_csv(directory / "out/tirads.csv", dtype=str, keep_default_na=False)


def test_each_row_gets_points_level_and_management(tmp_path):
    table = run_tirads(
        tmp_path,
        [
            HEADER,
            f"007,1,,{TR4},15",
            "007,2,,solid,very hypoechoic,taller than wide,,,1 cm",
            "=1+1,,,mixed,isoechoic,wider than tall,smooth,macrocalcification+punctate,",
            "8,,,spongiform,,,,,",
            "8,,,,,,,,4",
        ],
    )
    assert list(table.columns[:8]) == ["patient_id", "exam_id", "lesion_id", *RESULT_COLUMNS]
    assert table[["patient_id", *RESULT_COLUMNS, "missing"]].agg(" ".join, axis=1).tolist() == [
        "007 4 4 TR4 TR4 fna ",
        "007 8 17 TR5 TR5 fna margin+foci",
        "'=1+1 6 6 TR4 TR4 undetermined diameter_mm",
        "8 0 0 TR1 TR1 none echogenicity+shape+margin+foci+diameter_mm",
        "8 0 17 TR1 TR5 none composition+echogenicity+shape+margin+foci",
    ]


def test_eu_tirads_has_no_points_and_exclusive_thresholds(tmp_path):
    table = run_tirads(tmp_path, [HEADER, f"1,,,{TR4},15", f"2,,,{TR4},15.1"], "--system", "eu")
    assert table[RESULT_COLUMNS].to_numpy().tolist() == [
        ["", "", "EU-TIRADS 4", "EU-TIRADS 4", recommendation] for recommendation in ("none", "fna")
    ]


def test_other_titles_are_read_and_an_absent_column_is_missing(tmp_path, capsys):
    lines = [
        "Thyroid clinic;;;;;",
        "MRN;Composition;Echogenicity;Margins;Calcifications;Size (cm)",
        "5;dense;marked hypoechogenicity;spiculated;non;1,0",
    ]
    row = run_tirads(tmp_path, lines).iloc[0]
    assert row[[*RESULT_COLUMNS, "diameter_mm", "row"]].tolist() == [
        "7",
        "10",
        "TR5",
        "TR5",
        "fna",
        "10.0",
        "3",
    ]
    assert "has no shape column" in capsys.readouterr().err


def test_the_images_of_a_manifest_are_merged_by_nodule(tmp_path):
    header = "patient_id,image,composition,echogenicity,shape,margin,foci,height_mm,width_mm,length_mm"
    lines = [header, f"1,a.png,{TR4},8,9,", "1,b.png,Solid,,,,,,,16", f"2,c.png,{TR4},8,9,"]
    table = run_tirads(tmp_path, lines)
    assert table[["diameter_mm", "recommendation"]].to_numpy().tolist() == [
        ["16.0", "fna"],
        ["", "undetermined"],
    ]


def test_growth_follows_dates_and_never_row_order(tmp_path):
    visits = [
        ("1,a,2024-01-01", "12x12x11"),
        ("1,a,2022-01-01", "10x10x10"),
        ("1,a,2023-01-01", "11x11x10"),
        ("2,a,2025-01-01", "30x30x30"),
        ("3,a,", "10x10x10"),
        ("3,a,2024-01-01", "20x20x20"),
        ("4,,2023-01-01", "10x10x10"),
        ("4,,2024-01-01", "20x20x20"),
        ("5,a,2023-01-01", "10x10x10"),
        ("5,a,2023-01-01", "20x20x20"),
    ]
    table = run_tirads(tmp_path, [HEADER, *(f"{ids},{TR4},{size}" for ids, size in visits)])
    unordered = ["undetermined"] * 2
    assert table["significant_growth"].tolist() == ["no", "", "no", "", *unordered, "", "", *unordered]
    assert table["significant_growth_since_first"][:3].tolist() == ["yes", "", "no"]
    assert "exam_date" in table["warnings"][4]


def test_an_ambiguous_date_order_is_refused_until_it_is_given(tmp_path):
    lines = [HEADER, f"1,a,01/02/2024,{TR4},10x10x10", f"1,a,02/01/2024,{TR4},20x20x20"]
    with pytest.raises(SystemExit, match=r"(?s)row 2.*--date_order dmy or mdy"):
        run_tirads(tmp_path, lines)
    assert run_tirads(tmp_path, lines, "--date_order", "mdy")["significant_growth"].tolist() == ["", "yes"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, "1,,,complex,,,,,", f"2,,,{TR4},1.5"], r"(?s)row 2: composition is 'complex'.*row 3: diam"),
        ([HEADER, "1,,,mixed,anechoic,oval,smooth,none,12"], "row 2: mixed and anechoic"),
        ([HEADER, f"1,,,{TR4},12,5"], "row 2: it has more cells"),
        ([HEADER, f",,,{TR4},12"], "row 2: patient_id is ''"),
        (["patient_id,image,shape", "1,a.png,oval", "1,b.png,taller"], "own lesion_id"),
        (["patient_id,foci,calcifications", "1,none,punctate"], "each give the foci"),
        (["patient_id,shape,diameter_mm,length_mm", "1,oval,12,16"], "largest axis is 16"),
        (["patient_id,age", "1,50"], "no column holds a descriptor"),
        ([HEADER, "Total,,,,,,,,94"], "row 2: patient_id is 'Total'"),
        ([HEADER], "no rows"),
    ],
)
def test_invalid_input_is_refused_before_any_output(tmp_path, lines, message):
    with pytest.raises(SystemExit, match=message):
        run_tirads(tmp_path, lines)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_tirads_does_not_import_torch():
    code = "import sys, rcaf_monai.workflows.tirads; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
