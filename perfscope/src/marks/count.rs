//! Events of the program's own.

use super::backend::{CountSite, add_to_count};

/// Adds to an event of the program's own, in the region that is open on this thread.
///
/// The name is a constant of up to 100 bytes, and a program may have 64 different ones. The amount is
/// any integer or a `bool`, and 1 if it is left out. A negative one adds nothing.
///
/// The event is exact, and is like any other: it has a column, and works in metrics,
/// [`measure`](crate::measure), [`assert_budget`](crate::assert_budget) and benchmarks. If the name is
/// one of perf's, such as `cache-misses`, the event's key is `program/cache-misses/`.
///
/// ```
/// let (_, counts) = perfscope::measure(|| {
///     for word in ["to", "be"] {
///         perfscope::count!("words");
///         perfscope::count!("letters", word.len());
///     }
/// });
/// assert_eq!((counts.get("words"), counts.get("letters")), (Some(2), Some(4)));
/// ```
#[macro_export]
macro_rules! count {
    ($name:expr $(,)?) => {
        $crate::count!($name, 1_u64)
    };
    ($name:expr, $amount:expr $(,)?) => {
        $crate::__private::count(
            {
                static __PERFSCOPE_SITE: $crate::__private::CountSite =
                    $crate::__private::CountSite::named($name);
                $crate::__list_count_site!(__PERFSCOPE_SITE);
                &__PERFSCOPE_SITE
            },
            $amount,
        )
    };
}

#[cfg(feature = "enabled")]
#[doc(hidden)]
#[macro_export]
macro_rules! __list_count_site {
    ($site:ident) => {
        $crate::__private::list_count_site!($crate::__private::ListedCountSite(&$site));
    };
}

#[cfg(not(feature = "enabled"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __list_count_site {
    ($site:ident) => {};
}

/// What `count!` expands to.
#[inline(always)]
pub fn count(site: &'static CountSite, amount: impl TryInto<u64>) {
    add_to_count(site, amount.try_into().unwrap_or(0));
}
