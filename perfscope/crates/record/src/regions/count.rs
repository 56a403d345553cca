//! What `count!` calls.

use crate::lifecycle::CAN_RECORD;
use crate::record::this_thread;
use crate::sys::program_counts::CountSite;
use crate::sys::totals;

/// Adds to the thread's total, which its next edge charges to the region that is open now.
#[inline(always)]
pub fn add_to_count(site: &CountSite, amount: u64) {
    #[cold]
    #[inline(never)]
    fn add_after_request(field: usize, amount: u64) {
        if totals::add(field, amount) {
            this_thread::note_new_totals();
        }
    }
    if let Some(field) = site.field().filter(|_| CAN_RECORD) {
        if !totals::is_up_to_date() {
            return add_after_request(field, amount);
        }
        totals::add_to_thread(field, amount);
        this_thread::note_new_totals();
    }
}
