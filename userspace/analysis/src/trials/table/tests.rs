use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each series, with its counts and throughputs.
#[track_caller]
fn read(text: impl AsRef<[u8]>, options: TableOptions) -> Vec<(String, Vec<(f64, f64)>)> {
    let points = |fit: &ScalingFit| fit.points.iter().map(|point| (point.n, point.measured)).collect();
    fit_table(text.as_ref(), options).unwrap().iter().map(|fit| (fit.series.clone(), points(fit))).collect()
}

fn series(name: &str, throughputs: [f64; 3]) -> (String, Vec<(f64, f64)>) {
    (name.to_owned(), [1.0, 2.0, 4.0].into_iter().zip(throughputs).collect())
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "cpus,rate\n1,820.5\n2,1559.5\n4,3022\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [&[u8]; 9] = [
        clean.as_bytes(),
        &utf16,
        b"cpus,rate\r1,820.5\r2,1559.5\r4,3022",
        b"\xef\xbb\xbf\r\nCPUs (bel\xe9gt);rate\r\n1;820,5\r\n;\r\n2;1.559,5\r\n4;3.022\r\n",
        b"rate\tthreads\tnote\t\n820.5\t1\tcold\n1,559.5\t2\t\t\n3,022\t4\t\n",
        b",threads,rate\n,1,820.5\n,2,\"1,559.5\"\n,4,3.022k\n,8,\n",
        b"\"n\",\"rate\"\n4,3022\n1,820.5\n2,1559.5\n",
        b"cpus, rate\n1, 820.5\n2, 1559.5\n4, 3022\n",
        b"cpus,rate\n1,820.5 B/s\n2,1.5595 kB/s\n4,3022 B/s\n",
    ];
    for variant in variants {
        let expected = [series("rate", [820.5, 1559.5, 3022.0])];
        assert_eq!(read(variant, TableOptions::default()), expected, "{}", decode_text(variant));
    }
}

#[test]
fn a_series_may_be_named_by_a_number() {
    for [one, other] in [["512", "4096"], ["16k", "1M"], ["v1.2", "ops_per_sec"]] {
        let text = format!("clients,{one},{other}\n1,10,5\n2,19,9\n4,30,16\n");
        let expected = [series(one, [10.0, 19.0, 30.0]), series(other, [5.0, 9.0, 16.0])];
        assert_eq!(read(text, TableOptions::default()), expected);
    }
}

#[test]
fn flags_choose_the_columns() {
    let text = "host,CPU %,shards,run rate,note\na,9,1,10,cold\nb,20,2,19,\nc,41,4,30,1.234\n";
    let options = TableOptions { counts: Some("Shards"), series: &["run rate".to_owned()], decimal: None };
    assert_eq!(read(text, options), [series("run rate", [10.0, 19.0, 30.0])]);
    let error = fit_table(text.as_bytes(), TableOptions { counts: Some("shard"), ..options }).unwrap_err();
    assert!(error.cause.starts_with("no column is named `shard`; there are `host`, `CPU %`"), "{error}");
}

#[test]
fn an_unclear_mark_is_read_as_told() {
    let text = "cores;rate\n1;950\n2;1.800\n4;3.100\n";
    let told = |mark| read(text, TableOptions { decimal: Some(mark), ..TableOptions::default() });
    assert_eq!(told(DecimalMark::Comma), [series("rate", [950.0, 1800.0, 3100.0])]);
    assert_eq!(told(DecimalMark::Point), [series("rate", [950.0, 1.8, 3.1])]);
}

#[test]
fn any_other_shape_is_refused_with_its_line_and_cause() {
    let cases = [
        ("", 1, "is empty"),
        ("PK\x03\x04\0\0", 1, "not text"),
        ("1,10\n2,19\n4,30\n8,40\n", 1, "must name the columns"),
        ("\nMarch,,\nn,x,y\n1,10,5\n", 2, "remove any title"),
        ("n  x   y\n1  10  5\n2      9\n", 1, "parted by commas"),
        ("| n | x |\n| 1 | 10 |\n", 1, "parted by commas"),
        ("cpus,1,2,4\nold,10,19,30\n", 1, "runs sideways"),
        (";1;2;4\nold;10;19;30\nnew;11;21;40\n", 1, "runs sideways"),
        ("n,x\n1,10\n2,19\n4,30\n\n\nn,x\n1,20\n", 7, "`n` is not a count"),
        ("n,x\n1,10\n2,19\n4,30\n\n1,20\n", 6, "line 2 has the count 1 too"),
        ("n,x\n1,10\n2,19\n4,30\nTotal,59\n", 5, "`Total` is not a count"),
        ("n,x\n1,10\n#REF!,19\n", 3, "`#REF!` is not a count"),
        ("n,x\n", 1, "no column has throughputs"),
        ("n,x\n,10\n", 2, "the count is missing"),
        ("n,x\n0,10\n", 2, "`0` is not a count"),
        ("n,x\n4k,10\n", 2, "`4k` is not a count"),
        ("n,x,y\n1,10,5\n2,9\n", 3, "this row has 2"),
        ("n,x\n1,900\n2,1,700\n", 3, "wider than the heading"),
        ("n,x\n1,10 +/- 2\n", 2, "`10 +/- 2` is not a throughput"),
        ("n,x\n1,1O\n", 2, "`1O` is not a throughput"),
        ("n,x\n1,900 ms\n", 2, "is a time"),
        ("n,x\n1,40%\n", 2, "or a share"),
        ("n,x\n1,900\n2,1.7 GB/s\n", 3, "is in bytes"),
        ("n,Elapsed (s)\n1,9\n2,5\n4,3\n", 1, "`Elapsed (s)` is not named like a throughput"),
        ("n,x,p99\n1,9,2\n2,15,3\n4,20,9\n", 1, "`p99` is not named like a throughput"),
        ("n,ops/sec,ns/sample\n1,9,2\n", 1, "`ns/sample` is not named like a throughput"),
        ("CPU %,x\n12,9\n25,15\n50,20\n", 1, "--scale"),
        ("cpus,threads,x\n1,2,9\n", 1, "--scale"),
        (",n,x\n0,1,9\n", 1, "column 1 has no name"),
        ("n\tx\n1\t950\n2\t1,800\n", 3, "the mark in `1,800`"),
        ("n,x\n1,950\n2,1.800\n", 3, "the mark in `1.800`"),
        ("n,x\n1,1.050\n2,1.800\n", 2, "the mark in `1.050`"),
        ("n;x\n1;9,5\n2;18.5\n", 3, "`18.5` is not a throughput"),
        ("n,x,y\n1,10,5\n2,19,\n4,30,16\n", 1, "`y` has 2"),
    ];
    for (text, line, cause) in cases {
        let error = fit_table(text.as_bytes(), TableOptions::default()).expect_err(text);
        assert!(error.line == line && error.cause.contains(cause), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_text_panics(text in "(cpus,x\n)?((cpus|[0-9]{1,2}|é|#|\"|)[,; .\t]?[,\n]){0,14}") {
        prop_assert!(!fit_table(text.as_bytes(), TableOptions::default()).is_ok_and(|fits| fits.is_empty()));
    }
}
