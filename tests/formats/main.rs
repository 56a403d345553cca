//! The report formats, each checked by a program that really reads it.

mod browser;
mod choosing;
mod folded;
mod html;
mod markdown;
mod perf_stat;
mod prometheus;
mod samples;
mod spreadsheet;
mod tools;
