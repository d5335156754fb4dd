// build: rustc -g --cap-lints allow | rustc -O -g --cap-lints allow
fn unused(limit: usize) {
    for round in 0..limit { // @0
        println!("{}", round); // @0
    }
}

#[cfg(any())]
fn not_compiled(limit: usize) {
    for round in 0..limit {
        println!("{}", round);
    }
}

fn main() {
    println!("{}", std::env::args().count()); // @+
}
