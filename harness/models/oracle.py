"""The canary's right answer: each digit is the sum of the last two, modulo 10."""

PROMPT = "11"


def expected_digits(count: int) -> str:
    digits = [int(digit) for digit in PROMPT]
    while len(digits) < len(PROMPT) + count:
        digits.append((digits[-2] + digits[-1]) % 10)
    return "".join(map(str, digits[len(PROMPT) :]))
