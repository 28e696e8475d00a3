//! No figure that a recording can hold makes a view panic, or print NaN.

use lockscope_analysis::digest::Digest;
use lockscope_analysis::report::Options;
use lockscope_analysis::select::Selection;
use lockscope_model::{LongHold, SingleWait, Snapshot, Timing, WakeUp};
use lockscope_store::Reader;
use lockscope_views::flame::By;
use lockscope_views::lockstat::{Detail, Events};
use lockscope_views::metrics::Metrics;
use lockscope_views::*;
use proptest::prelude::*;

const RECORDING: &[u8] = include_bytes!("../../../tests/reports/recordings/v1.lsr");

fn figure() -> impl Strategy<Value = Option<u64>> {
    prop::option::weighted(0.4, prop_oneof![Just(0), Just(1), Just(u64::MAX), any::<u64>()])
}

fn distort(snapshot: &mut Snapshot, figures: &mut impl Iterator<Item = Option<u64>>) {
    let mut set = |figure: &mut u64| *figure = figures.next().flatten().unwrap_or(*figure);
    [&mut snapshot.start_ns, &mut snapshot.duration_ns].into_iter().for_each(&mut set);
    set(snapshot.long_wait_ns.insert(1));
    for lock in &mut snapshot.locks {
        for mut wait in lock.worst.iter().cycle().take(3).cloned() {
            let (mut hold, mut wake_up) = (LongHold::default(), WakeUp::default());
            let SingleWait { at_ns, wait_ns, waiter, .. } = &mut wait;
            [at_ns, wait_ns, &mut hold.from_ns, &mut hold.released_ns, &mut wake_up.at_ns]
                .into_iter()
                .for_each(&mut set);
            [waiter, &mut hold.holder, &mut wake_up.waker].into_iter().for_each(|it| set(&mut it.id.number));
            lock.long_waits.push(SingleWait {
                hold: Some(hold.into()),
                wake_up: Some(wake_up.into()),
                ..wait
            });
        }
        lock.holders.iter_mut().for_each(|blame| set(&mut blame.blamed_ns));
        let timings =
            lock.sites.iter_mut().flat_map(|site| [&mut site.wait].into_iter().chain(&mut site.hold));
        for Timing { count, total_ns, max_ns, histogram, .. } in
            timings.chain(lock.instances.iter_mut().map(|member| &mut member.wait))
        {
            let (mut bucket, mut events) = (0, 0);
            [count, total_ns, max_ns, &mut bucket, &mut events].into_iter().for_each(&mut set);
            histogram.add_to_bucket(bucket as u8, events);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn any_figures_can_be_shown(figures in prop::collection::vec(figure(), 1..200), at_least_ns in figure()) {
        let reader = Reader::new(RECORDING).unwrap();
        let (info, mut figures) = (reader.info().clone(), figures.into_iter().cycle());
        let selection = Selection { at_least_ns: at_least_ns.unwrap_or(0), ..Selection::default() };
        let mut digest = Digest::new(selection).with_timeline(true);
        for mut snapshot in reader.take(2) {
            distort(&mut snapshot, &mut figures);
            digest.add(&snapshot);
        }
        let [profile, empty] = [digest, Digest::default()].map(|digest| digest.finish(&info, &Options::default()));
        let Profile { report, snapshot, .. } = &profile;
        let compared = lockscope_analysis::diff::compare(("a", &empty.report), ("b", report));
        let mut metrics = Metrics::new(2);
        metrics.add(report, &snapshot.lost);

        let out = &mut [metrics.to_text(), interval::line(&profile)].concat().into_bytes();
        let tables = lockstat::Options { events: Events::parse("0-40").unwrap(), detail: Detail::Stacks(3), ..Default::default() };
        lockscope_views::summary::write(&profile.report, out).unwrap();
        lockstat::write(&profile, &tables, out).unwrap();
        lockmeter::write(&profile, None, out).unwrap();
        flame::write_svg(report, By::Holder, out).unwrap();
        html::profile(&profile, out).unwrap();
        html::profile(&empty, out).unwrap();
        html::diff(&compared, out).unwrap();
        diff::write_text(&compared, 9, out).unwrap();
        pprof::write(&profile, By::Holder, &mut Vec::new()).unwrap();
        perfetto::write(&profile, &mut Vec::new()).unwrap();
        perfetto::write(&empty, &mut Vec::new()).unwrap();
        let shown = String::from_utf8_lossy(out).replace("isNaN", "").replace("data-value=\"NaN\"", "");
        prop_assert!(!shown.contains("NaN"));
    }
}
