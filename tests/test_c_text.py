import pytest

from kerngen.c_text import includes, without_comments, without_text


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('a /* b "c */ d "e /* f" g', "a d g"),
        ("a '\"' b '\\'' c \"d\"", "a b c"),
        ('a R"x(b )" \n c)x" d', "a d"),
        ("a // b \\\n c\n d", "a d"),
        ("1'000 /* it's */ a", "1'000 a"),
    ],
)
def test_comments_and_literals_are_blanked_in_place(source, words):
    code = without_text(source)
    assert code.split() == words.split()
    assert list(map(len, code.split("\n"))) == list(map(len, source.split("\n")))


def test_includes_are_found_outside_comments_alone():
    source = """char quote = '"'; // " #include "no.h"
        const char* opening = "/*";
        #include /* "no.h" */ "a.h"
        # include \\\r\n <b/c.h>
        #include NAME /* */
    """
    assert list(includes(source)) == [("a.h", True), ("b/c.h", False), ("", False)]


def test_comments_go_and_literals_stay():
    assert without_comments('a/* b */"// c" // d') == 'a "// c"  '
