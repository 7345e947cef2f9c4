"""Types and bodies. These files import each other, as the language's rules do."""
