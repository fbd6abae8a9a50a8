fn main() {
    let words: Vec<String> = std::env::args().map(|word| word.to_uppercase()).collect();
    println!("{}", words.iter().map(|word| word.len()).sum::<usize>());
}
