use perfscope::counted;

#[counted]
fn sync(text: &str) -> usize {
    text.len().
}

#[counted]
async fn polled() {
    let length = ;
}

struct Index;

#[counted]
impl Index {
    fn broken() {
        let length = 1 +;
    }

    fn whole() {}
}

fn main() {
    sync("");
    drop(polled());
    Index::broken();
    Index::whole();
}
