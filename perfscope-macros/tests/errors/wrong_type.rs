use perfscope::counted;

#[counted]
fn sync() -> u8 {
    true
}

#[counted]
async fn polled() -> u8 {
    true
}

fn main() {}
