use perfscope::counted;

#[counted]
const fn constant() -> usize {
    1
}

#[counted]
struct Index;

trait Size {
    #[counted]
    fn size(&self) -> usize;
}

impl Size for Index {
    #[counted]
    #[counted]
    fn size(&self) -> usize {
        constant()
    }
}

fn main() {
    let _: [u8; constant()] = [0];
    Index.size();
}
