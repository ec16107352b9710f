//! Runs a simulation on one thread and a paused clock.

use std::{cell::RefCell, panic, sync::Once};

thread_local! {
    /// The panics on this thread since its simulation began.
    static PANICS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Runs `simulation` on a paused clock, which jumps ahead whenever everything waits.
///
/// Any panic fails it, in a core or in the harness. Tokio and the supervisors catch the panics of
/// tasks and actors, so those would otherwise go unnoticed.
pub fn simulate<T>(simulation: impl Future<Output = T>) -> T {
    record_panics();
    PANICS.take();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let outcome = runtime.block_on(simulation);
    let panics = PANICS.take();
    assert!(panics.is_empty(), "a task has panicked: {panics:#?}");
    outcome
}

fn record_panics() {
    static HOOK: Once = Once::new();

    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.with_borrow_mut(|panics| panics.push(panic.to_string()));
            print(panic);
        }));
    });
}

#[test]
#[should_panic(expected = "a task has panicked")]
fn a_panic_that_tokio_catches_fails_the_simulation() {
    simulate(async {
        let _ = tokio::spawn(async { panic!("a bug in the harness") }).await;
    });
}
