from docs.write_api import PAGE, format_page


def test_the_page_of_public_names_is_up_to_date():
    assert PAGE.read_text("utf-8") == format_page(), "Run: make api"
