// build shelf-legacy: rustc --edition 2021 -g -C opt-level=1
// build shelf-v0: rustc --edition 2021 -g -C opt-level=1 -C symbol-mangling-version=v0
// Each line that a test looks for ends with a comment that names it.
use std::fmt;
use std::future::Future;

struct Shelf {
    label: String,
    items: Vec<u32>,
}

impl Shelf {
    #[inline(never)]
    fn put(&mut self, item: u32) {
        self.items.push(item); // put
    }
}

impl fmt::Display for Shelf {
    #[inline(never)]
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.label) // display
    }
}

impl fmt::Debug for Shelf {
    #[inline(never)]
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.label[1..]) // debug
    }
}

struct Stack<T>(Vec<T>);

impl<T> Stack<T> {
    #[inline(never)]
    fn stow(&mut self, item: T) {
        self.0.push(item); // stow
    }
}

mod words {
    #[inline(never)]
    pub fn weigh(word: &str) -> u32 {
        word.bytes().map(u32::from).sum() // weigh
    }

    impl super::Shelf {
        #[inline(never)]
        pub fn relabel(&mut self, label: &String) {
            self.label.push_str(label); // relabel
        }
    }
}

#[inline(never)]
fn apply(action: &dyn Fn(u32) -> u32, value: u32) -> u32 {
    action(value) + action(value + 1)
}

async fn later(value: u32) -> u32 {
    words::weigh("later") + value // later
}

#[inline(never)]
fn hold(future: Box<dyn Future<Output = u32>>) {
    println!("{:p}", future);
}

fn main() {
    let word = std::env::args().nth(1).unwrap_or_default();
    let mut shelf = Shelf { label: String::from("top "), items: Vec::new() };
    let scale = words::weigh(&word[1..4]);
    let scaled = |value| {
        value * scale // closure
    };

    shelf.put(apply(&scaled, 2));
    shelf.relabel(&word);
    Stack(vec![1u8]).stow(2);
    Stack(vec![1u64]).stow(2);
    hold(Box::new(later(scale)));
    println!("{} {:?}", shelf, shelf);
}
