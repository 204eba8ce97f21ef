//! Splits text into commands and words as a POSIX shell would, and joins them again.
//!
//! No shell runs, so what a shell would act on is an error. Each word keeps its place, for carets.

use std::iter::Peekable;
use std::ops::Range;
use std::str::CharIndices;

#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub(crate) text: String,
    pub(crate) span: Range<usize>,
}

#[derive(Debug, PartialEq)]
pub(super) struct SyntaxError {
    pub(super) message: &'static str,
    pub(super) help: &'static str,
    pub(super) span: Range<usize>,
}

/// The most words of a file, and of a scenario with its includes in place.
pub(super) const MOST_WORDS: usize = 1_000_000;

const QUOTE_IT: &str = "no shell runs here: if it is text, put it in single quotes";

/// The commands of `source`, each as its words.
pub(super) fn split(source: &str) -> Result<Vec<Vec<Word>>, SyntaxError> {
    let mut lexer = Lexer { source, chars: source.char_indices().peekable() };
    let (mut commands, mut words, mut count) = (Vec::new(), Vec::new(), 0);
    while let Some(&(at, c)) = lexer.chars.peek() {
        match c {
            '\n' if !words.is_empty() => commands.push(std::mem::take(&mut words)),
            '#' => while lexer.chars.next_if(|&(_, c)| c != '\n').is_some() {},
            c if c.is_whitespace() => drop(lexer.chars.next()),
            _ if lexer.skip_continuation(at) => {}
            _ if count == MOST_WORDS => {
                return Err(SyntaxError {
                    message: "this file is over the limit of 1,000,000 words",
                    help: "split it into several scenarios",
                    span: at..at + c.len_utf8(),
                });
            }
            _ => {
                words.push(lexer.word(at)?);
                count += 1;
            }
        }
    }
    commands.extend(Some(words).filter(|words| !words.is_empty()));
    Ok(commands)
}

struct Lexer<'a> {
    source: &'a str,
    chars: Peekable<CharIndices<'a>>,
}

impl Lexer<'_> {
    fn position(&mut self) -> usize {
        self.chars.peek().map_or(self.source.len(), |&(at, _)| at)
    }

    /// Skips a `\` that ends its line. An editor's trailing spaces may follow it.
    fn skip_continuation(&mut self, at: usize) -> bool {
        let Some(rest) = self.source[at..].strip_prefix('\\') else { return false };
        let rest = rest.trim_start_matches([' ', '\t']);
        let ends_line = rest.is_empty() || rest.starts_with('\n');
        if ends_line {
            self.chars.find(|&(_, c)| c == '\n');
        }
        ends_line
    }

    fn word(&mut self, start: usize) -> Result<Word, SyntaxError> {
        let mut text = String::new();
        let is_bare_json = self.source[start..].starts_with(['{', '['])
            && !self.source[start..].starts_with("{dir}");
        while let Some(&(at, c)) = self.chars.peek().filter(|(_, c)| !c.is_whitespace()) {
            if self.skip_continuation(at) {
                continue;
            }
            self.chars.next();
            let error =
                |message, help| Err(SyntaxError { message, help, span: at..at + c.len_utf8() });
            match c {
                '"' if is_bare_json => {
                    return Err(SyntaxError {
                        message: "this JSON would lose its double quotes",
                        help: r#"wrap all of it in single quotes, as in '{"approved": true}'"#,
                        span: start..at + 1,
                    });
                }
                '\'' => self.quoted(at, '\'', &mut text, |_, _| None)?,
                '"' => self.quoted(at, '"', &mut text, Self::escape_in_double_quotes)?,
                '$' if self.chars.next_if(|&(_, c)| c == '\'').is_some() => {
                    self.quoted(at + 1, '\'', &mut text, Self::c_escape)?
                }
                '$' => text.push(self.dollar(at)?),
                '\\' => text.extend(self.chars.next().map(|(_, c)| c)),
                '|' => return error("a scenario has no pipes", QUOTE_IT),
                '<' | '>' => return error("a scenario has no redirection", QUOTE_IT),
                ';' | '&' | '`' | '(' | ')' => {
                    return error("a shell would act on this character", QUOTE_IT);
                }
                '“' | '”' | '„' | '‘' | '’' if at == start => {
                    return error(
                        "this is a curly quote, as a word processor makes them",
                        "use a straight one: ' or \"",
                    );
                }
                c => text.push(c),
            }
        }
        Ok(Word { text, span: start..self.position() })
    }

    /// Reads up to the closing `quote`. `escape` gives what a `\` and the next character stand for.
    fn quoted(
        &mut self,
        opened: usize,
        quote: char,
        text: &mut String,
        escape: fn(&mut Self, char) -> Option<String>,
    ) -> Result<(), SyntaxError> {
        while let Some((at, c)) = self.chars.next() {
            match c {
                c if c == quote => return Ok(()),
                '$' if quote == '"' => text.push(self.dollar(at)?),
                '\\' => {
                    let escaped = self
                        .chars
                        .peek()
                        .map(|&(_, next)| next)
                        .and_then(|next| escape(self, next));
                    text.push_str(escaped.as_deref().unwrap_or("\\"));
                }
                c => text.push(c),
            }
        }
        Err(SyntaxError {
            message: "this quote is never closed",
            help: "close it, or put it inside the other kind of quotes",
            span: opened..opened + 1,
        })
    }

    fn escape_in_double_quotes(&mut self, _next: char) -> Option<String> {
        let (_, c) = self.chars.next_if(|&(_, c)| matches!(c, '"' | '\\' | '$' | '`' | '\n'))?;
        Some(if c == '\n' { String::new() } else { c.into() })
    }

    /// The escapes of `$'...'`, which is how a control character is written.
    fn c_escape(&mut self, next: char) -> Option<String> {
        let at = self.position();
        let (c, length) = match next {
            'n' => ('\n', 1),
            'r' => ('\r', 1),
            't' => ('\t', 1),
            '\\' | '\'' | '"' => (next, 1),
            'x' => (
                u8::from_str_radix(self.source.get(at + 1..at + 3)?, 16)
                    .ok()
                    .filter(u8::is_ascii)?
                    .into(),
                3,
            ),
            _ => return None,
        };
        self.chars.nth(length - 1);
        Some(c.into())
    }

    /// A `$` is text, as in a price, unless a variable's name follows it.
    fn dollar(&self, at: usize) -> Result<char, SyntaxError> {
        let rest = &self.source[at + 1..];
        if !rest.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '_' | '{' | '(')) {
            return Ok('$');
        }
        let name =
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        Err(SyntaxError {
            message: "a scenario has no variables",
            help: QUOTE_IT,
            span: at..at + 1 + name.max(1),
        })
    }
}

/// The words as one line, which a scenario and a shell both read back as the same words.
pub fn join<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,@+%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    if word.contains(|c: char| c.is_ascii_control()) {
        let escape = |c: char| match c {
            '\n' | '\r' | '\t' | '\\' | '\'' => c.escape_default().to_string(),
            c if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
            c => c.into(),
        };
        return format!("$'{}'", word.chars().map(escape).collect::<String>());
    }
    if word.contains('\'') && !word.contains(['"', '\\', '$', '`', '!']) {
        return format!("\"{word}\"");
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn texts(source: &str) -> Vec<Vec<String>> {
        split(source)
            .unwrap()
            .into_iter()
            .map(|words| words.into_iter().map(|word| word.text).collect())
            .collect()
    }

    #[rstest]
    #[case("a  'b c' \"d\\\"e\" f\\ g", &["a", "b c", "d\"e", "f g"])]
    #[case("a \\\n  b \\ \t\n c # d", &["a", "b", "c"])]
    #[case("a#b '' \"$129\" '$HOME|' {} [] {dir}/\"x\"", &["a#b", "", "$129", "$HOME|", "{}", "[]", "{dir}/x"])]
    #[case("\ta 'two\nlines' \"a\\n\" $'a\\n\\x1b'", &["a", "two\nlines", "a\\n", "a\n\x1b"])]
    fn words_are_split_as_a_shell_splits_them(#[case] source: &str, #[case] expected: &[&str]) {
        assert_eq!(texts(source), [expected]);
    }

    #[rstest]
    #[case("a | b", "|")]
    #[case("a >out", ">")]
    #[case("a $HOME/x", "$HOME")]
    #[case("a \"at $HOME\"", "$HOME")]
    #[case("a 'open", "'")]
    #[case("a “curly”", "“")]
    #[case("a {\"k\": 1}", "{\"")]
    fn what_a_shell_would_act_on_is_pointed_at(#[case] source: &str, #[case] at_fault: &str) {
        assert_eq!(&source[split(source).unwrap_err().span], at_fault);
    }

    #[test]
    fn any_words_survive_being_joined() {
        let alphabet: Vec<_> =
            "a '\"\\$`!#|{[(\n\r\t\0\x1b“é\u{a0}\u{85}\u{feff}🙂x1".chars().collect();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut word = || {
                (0..random.usize(..8))
                    .map(|_| alphabet[random.usize(..alphabet.len())])
                    .collect::<String>()
            };
            let words = vec![word(), word(), word()];
            assert_eq!(texts(&join(&words)), [words]);
        }
    }
}
