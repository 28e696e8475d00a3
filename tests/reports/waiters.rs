//! A waiter need not be a thread, a lock need not be an address, and a frame need not be native.

use crate::fixture::SECOND;
use crate::support::*;
use lockscope_model::*;
use lockscope_testkit::find;
use serde_json::json;

const GO_PROCESSES: [u32; 2] = [10, 11];

fn goroutine(pid: u32, number: u64) -> WaiterId {
    WaiterId { kind: WaiterKind::Goroutine, numbered_by: pid, number }
}

fn session(number: u64) -> WaiterId {
    WaiterId { kind: WaiterKind::Session, numbered_by: 0, number }
}

/// Each waiter has waited for a fifth of a second, and now waits again for its owner.
fn lock(kind: LockKind, name: &str, function: &str, waiters: &[(WaiterId, WaiterId)]) -> LockStats {
    let frame = Frame { file: Some("source".into()), line: Some(12), ..Frame::named(function) };
    let (stack, ns) = (Stack::new(vec![frame], Some(0)), SECOND / 5);
    let mut lock = LockStats::new(LockIdentity::named(Space::User, kind, name).into(), WaitSource::Scheduler);
    for &(id, owner) in waiters {
        let (pid, waiter) = (id.numbered_by, Waiter { id, name: "client".into() });
        let mut site = Site::new(stack.clone(), Access::Exclusive);
        site.wait.record(ns, 1);
        lock.sites.push(site);
        lock.threads.push(ThreadWait { pid, waiter: waiter.clone(), count: 1, total_ns: ns });
        let (instance, stack) = (name.into(), stack.clone());
        let open = OpenWait {
            killed: false,
            pid,
            waiter,
            instance,
            waited_ns: ns,
            began_before_trace: false,
            owner: Some(owner),
            stack,
        };
        let OpenWait { waiter, stack, .. } = open.clone();
        lock.worst.push(SingleWait { wait_ns: ns, waiter, stack, ..SingleWait::default() });
        lock.open.push(open);
    }
    lock
}

/// Two seconds of it, as `report` gives them.
fn reported(flags: &str) -> String {
    let [one, other] = GO_PROCESSES;
    // The goroutines' numbers would close a cycle, were they of one process.
    let goroutines = [(one, 7, 8), (other, 8, 7), (other, 7, 1 << 40)]
        .map(|(pid, waiter, owner)| (goroutine(pid, waiter), goroutine(pid, owner)));
    let sessions = [(session(21), session(22)), (session(22), session(21))];
    let locks = vec![
        lock(LockKind::Mutex, "main.store.mu", "main.(*Store).Put", &goroutines),
        lock(LockKind::Transaction, "Lock:transactionid", "com.shop.Cart.add", &sessions),
        lock(LockKind::File, "/srv/shop.db", "Cart.save", &[(WaiterId::thread(21), WaiterId::thread(22))]),
    ];
    let at =
        |start_ns| Snapshot { start_ns, duration_ns: SECOND, locks: locks.clone(), ..Snapshot::default() };
    let file = tempfile::NamedTempFile::new().unwrap();
    save(file.path(), &[at(0), at(SECOND)]);
    stdout(&mut report_of(file.path(), flags))
}

#[test]
fn json_keeps_each_waiter_lock_and_frame_apart() {
    let report = json(&reported("--format json"));
    let go = find(&report["locks"], "name", "main.store.mu");
    let waiter = |pid, tid| json!({"pid": pid, "waiter": "goroutine", "tid": tid, "thread": "client", "count": 2, "total_ns": 400_000_000});
    let [one, other] = GO_PROCESSES;
    assert_eq!(go["threads"], json!([waiter(one, 7), waiter(other, 8), waiter(other, 7)]));
    assert_eq!(go["open"][2]["owner_tid"], 1_u64 << 40);

    let rows = find(&report["locks"], "kind", "transaction");
    assert_eq!(rows["worst"][0]["waiter"], "session");
    let frame = &find(&rows["callers"], "function", "com.shop.Cart.add")["stacks"][0]["stack"][0];
    assert_eq!([&frame["line"], &frame["address"]], [&json!(12), &json!(null)]);
    assert_eq!(find(&report["locks"], "kind", "file")["wait"]["total_ns"], 400_000_000);
}

#[test]
fn text_ranks_them_together_and_finds_only_the_real_deadlock() {
    let text = reported("-C").replace("\n#   ", " ");
    for part in ["/srv/shop.db (user file)", "Lock:transactionid (user transaction)", "main.(*Store).Put"] {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(text.contains("Other lock block: 6 events") && !text.contains("Unclassified"), "{text}");
    let cycle = "Session 21 (client) waits for Lock:transactionid in com.shop.Cart.add (source:12), held by session 22.";
    assert!(text.contains(cycle) && text.matches("Deadlock").count() == 1, "{text}");
}

#[test]
fn the_page_tells_a_goroutine_from_a_thread() {
    assert!(reported("--format html").contains("<small>goroutine 7</small>"));
}
