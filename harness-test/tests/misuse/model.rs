use harness_test::model;

fn main() {
    model! { txt("A method that does not exist."); };
    model! { "Text with no method."; };
    model! { text("No semicolon.") text("The next reply."); };
    model! { call("noInput"); };
    model! { text "No parentheses."; };
}
