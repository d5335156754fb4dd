// build: rustc -O -g | rustc -g

// Debian 12's rustc has no std::hint::black_box.
fn black_box<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

#[inline(never)]
fn work(n: u32) -> u32 {
    black_box(n) + 1
}

#[inline(never)]
fn parse(text: &str) -> Result<u32, std::num::ParseIntError> {
    let n: u32 = text.parse()?; // @+
    let m = work(n); // @0
    Ok(work(m)) // @0
}

#[inline(never)]
fn pick(kind: u8) {
    match kind {
        0 => drop(work(10)), // @?+
        1 => drop(work(work(11))), // @?0
        2 => println!("two"), // @0
        _ => unreachable!(), // @?0
    }
    work(1); // @+
}

fn main() {
    black_box(parse(black_box("xyz")).is_ok()); // @+
    pick(black_box(0)); // @+
}
