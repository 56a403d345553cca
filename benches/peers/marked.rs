//! The work in a region of perfscope's.

fn main() {
    let _region = perfscope::scope!("render");
    peers::render_100_times();
}
