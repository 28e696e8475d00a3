use super::*;

/// A function, the type of its lock, the lock's address, and a number of waits.
type Use = (&'static str, Option<&'static str>, Option<u64>, u64);

fn batch(classes: &mut Classes, uses: &[Use]) -> (Vec<Arc<LockIdentity>>, Vec<Alias>) {
    batch_during(classes, uses, 0, 1)
}

fn batch_during(
    classes: &mut Classes,
    uses: &[Use],
    first_at: u64,
    last_at: u64,
) -> (Vec<Arc<LockIdentity>>, Vec<Alias>) {
    let wait = FutexWait::new(LockKind::Mutex);
    let sites = uses.iter().map(|&(function, member, address, waits)| {
        let place = Label::fixed(function.into()).id().0;
        let key = SiteKey { image: 0, address: place, kind: wait.kind, role: wait.role };
        let site = classes.site(key, wait, || SiteNames {
            argument: Argument {
                by_type: member.map(|name| Label::fixed(name.into())),
                ..Argument::default()
            },
            by_function: Label::fixed(format!("mutex@{}", function.trim_end_matches('\''))),
            place: function.into(),
        });
        classes.record(
            site.unwrap(),
            address.map(|address| LockKey::Private { space: 0, address }),
            waits,
            Span { first_at, last_at },
        );
        site.unwrap()
    });
    let sites: Vec<_> = sites.collect();
    let aliases = classes.settle();
    (sites.into_iter().map(|site| classes.identity(site)).collect(), aliases)
}

fn names(uses: &[Use]) -> Vec<String> {
    batch(&mut Classes::default(), uses).0.iter().map(|identity| identity.name.to_string()).collect()
}

#[test]
fn ended_programs_leave_their_room_and_the_other_classes_as_they_were() {
    let mut classes = Classes::default();
    let (first, _) = batch(&mut classes, &[("get", None, Some(1), 99)]);
    // Namesakes of the first, whose ids therefore name their places.
    let (ended, _) = batch(&mut classes, &[("get'", None, Some(2), 1), ("get''", None, Some(3), 1)]);
    let (last, _) = batch(&mut classes, &[("put", None, Some(4), 9), ("take", None, Some(4), 9)]);
    assert!(first[0].id_stable && ended.iter().all(|identity| !identity.id_stable));
    for (mapped, left) in [(None, 5), (Some(0), 5), (None, 3)] {
        classes.forget_ended(&mapped.into_iter().collect());
        assert_eq!(classes.sites.len(), left);
    }
    let uses = [("take", None, Some(5), 1), ("visit", None, Some(4), 1), ("get''", None, Some(2), 1)];
    let (later, aliases) = batch(&mut classes, &uses);
    assert_eq!(([0, 1, 2].map(|at| later[at].id), aliases), ([last[0].id, last[0].id, ended[1].id], vec![]));
}

#[test]
fn a_rare_caller_does_not_name_the_class() {
    let uses = [("get", None, Some(1), 90), ("put", None, Some(1), 100), ("dump", None, Some(1), 2)];
    assert_eq!(names(&uses), ["mutex@get"; 3]);
}

#[test]
fn classes_that_meet_later_are_joined_by_an_alias() {
    let mut classes = Classes::default();
    let (first, _) = batch(&mut classes, &[("get", None, Some(1), 9), ("put", None, Some(2), 9)]);
    assert_ne!(first[0].id, first[1].id);
    let (second, aliases) = batch(&mut classes, &[("put", None, Some(1), 1)]);
    assert_eq!((second[0].id, aliases), (first[0].id, vec![Alias { from: first[1].id, to: first[0].id }]));
}

#[test]
fn unrelated_locks_of_one_type_get_the_same_names_in_any_order() {
    let (log, mail) = (("log", Some("guarded.m"), Some(1), 10), ("mail", Some("guarded.m"), Some(2), 10));
    assert_eq!(names(&[log, mail]), ["guarded.m@log", "guarded.m@mail"]);
    let mut classes = Classes::default();
    assert_eq!(&*batch(&mut classes, &[mail]).0[0].name, "guarded.m");
    let (later, aliases) = batch(&mut classes, &[log, mail]);
    assert_eq!((&*later[0].name, &*later[1].name, aliases.len()), ("guarded.m@log", "guarded.m@mail", 1));
    assert_eq!(names(&[(log.0, log.1, log.2, 1000), mail]), ["guarded.m", "guarded.m@mail"]);
}

#[test]
fn memory_that_is_reused_for_another_type_joins_nothing() {
    let (job, peer) = (("run", Some("job.m"), Some(1), 9), ("send", Some("peer.m"), Some(1), 9));
    assert_eq!(names(&[job, peer, ("cancel", None, Some(1), 9), peer, job])[..2], ["job.m", "peer.m"]);
}

#[test]
fn without_types_only_calls_that_share_a_period_share_a_lock() {
    let mut classes = Classes::default();
    let mut name = |function, first_at, last_at| {
        batch_during(&mut classes, &[(function, None, Some(1), 9)], first_at, last_at).0[0].name.to_string()
    };
    assert_eq!([name("get", 0, 10), name("put", 11, 20)], ["mutex@get", "mutex@put"]);
    assert_eq!(
        [name("get", 21, 30), name("put", 31, 40), name("send", 41, 50)],
        ["mutex@get", "mutex@get", "mutex@send"]
    );
}

#[test]
fn locks_without_an_address_are_joined_by_their_type() {
    assert_eq!(names(&[("get", Some("Db.mu"), None, 5), ("put", Some("Db.mu"), None, 5)]), ["Db.mu"; 2]);
}

#[test]
fn namesakes_are_told_apart_by_place_and_marked_unstable() {
    let (found, _) = batch(&mut Classes::default(), &[("run", None, Some(1), 5), ("run'", None, Some(2), 5)]);
    assert!(found[0].id != found[1].id && !found[0].id_stable && !found[1].id_stable);
}

/// Whatever the order of events, following the aliases must give one id to a class and no id to two.
#[test]
fn aliases_never_join_separate_classes() {
    const FUNCTIONS: [&str; 10] = ["a", "a'", "b", "b'", "c", "d", "e", "f", "g", "h"];
    let mut state = 7u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % below
    };
    for _ in 0..500 {
        let (mut classes, mut given, mut moved) = (Classes::default(), Vec::new(), FxHashMap::default());
        for _ in 0..25 {
            let (function, lock) = (random(10) as usize, random(40));
            let member = [Some("s.m"), Some("t.m"), None][function % 3];
            let (found, aliases) =
                batch(&mut classes, &[(FUNCTIONS[function], member, Some(lock), 1 << random(12))]);
            moved.extend(aliases.iter().map(|alias| (alias.from, alias.to)));
            assert!(!moved.contains_key(&found[0].id), "an id came back");
            given.push((
                classes.taker(LockKey::Private { space: 0, address: lock }, LockKind::Mutex).unwrap(),
                found[0].id,
            ));
        }
        for (site, id) in given {
            let last = std::iter::successors(Some(id), |id| moved.get(id).copied()).take(99).last();
            assert_eq!(last, Some(classes.identity(site).id));
        }
        let ids: FxHashSet<_> = classes.named.values().map(|class| class.identity.id).collect();
        assert_eq!(ids.len(), classes.named.len());
    }
}
