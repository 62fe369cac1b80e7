import guide
import pytest

EXAMPLES = guide.examples(with_pytorch=True)


@pytest.mark.parametrize("heading", EXAMPLES)
def test_an_example_prints_what_it_says(heading, clip, tmp_path):
    guide.run(EXAMPLES[heading], clip, tmp_path)
