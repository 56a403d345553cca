//! Begins to sample the heap as the program is loaded, if `PERFSCOPE_HEAP` asks for that. Much of
//! what a program holds may be allocated before its first region, and it may have none.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use perfscope_os::process;

use super::reporter;
use crate::config::Config;
use crate::record::{heap, this_thread};
use crate::sys::allocations;
use crate::sys::panics::contain;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

static LOADED_IN: AtomicU32 = AtomicU32::new(0);

extern "C" fn at_load() {
    // An allocator may not be ready this early, so nothing is allocated unless the variable is set.
    if std::env::var_os("PERFSCOPE_HEAP").is_none() || process::is_privileged() {
        return;
    }
    allocations::uncounted(|| {
        // Start-up reads the variables again, and reports their mistakes.
        let mut config = Config::new();
        config.apply(std::env::vars_os());
        if config.enabled && config.heap && allocations::are_counted() {
            heap::begin(config.heap_interval);
            LOADED_IN.store(process::id(), Relaxed);
            process::at_exit(report_if_unmarked);
        }
    });
}

extern "C" fn report_if_unmarked() {
    if LOADED_IN.load(Relaxed) == process::id() && super::session().is_none() {
        super::IS_UNMARKED.store(true, Relaxed);
        contain(|| this_thread::uncharged(super::begin));
        reporter::at_exit();
    }
}
