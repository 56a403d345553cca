//! A program that a test builds with `panic = "abort"`.

fn main() {
    let set_hook_if = |when: &str| {
        if std::env::var("PERFSCOPE_TEST_STEPS").unwrap() == when {
            std::panic::set_hook(Box::new(|panic| eprintln!("own hook: {panic}")));
        }
    };
    set_hook_if("hook-before");
    let _main = perfscope::scope!("main");
    (0..3).for_each(|_| drop(perfscope::scope!("work")));
    set_hook_if("hook-after");
    panic!("on purpose");
}
