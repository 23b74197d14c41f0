"""The window's language."""

from pathlib import Path

from PySide6.QtCore import QCoreApplication, QLibraryInfo, QLocale, QObject, QTranslator

TRANSLATIONS = Path(__file__).with_name("translations")
LANGUAGES = {"en": "English", "ko": "한국어"}


def tr(text: str, /, **values: object) -> str:
    """Qt's lupdate finds each literal that is passed to it."""
    translated = QCoreApplication.translate("", text)
    return translated.format(**values) if values else translated


def use_language(application: QObject, choice: str) -> None:
    """For widgets that are made afterwards."""
    preferred = [QLocale(name).name().partition("_")[0] for name in QLocale.system().uiLanguages()]
    code = next(code for code in (choice, *preferred, "en") if code in LANGUAGES)
    QLocale.setDefault(QLocale.system() if QLocale.system().name().startswith(code) else QLocale(code))
    for old in application.findChildren(QTranslator):
        QCoreApplication.removeTranslator(old)
    qt_folder = QLibraryInfo.path(QLibraryInfo.LibraryPath.TranslationsPath)
    for name, folder in (("potluck", str(TRANSLATIONS)), ("qtbase", qt_folder)):
        translator = QTranslator(application)
        if translator.load(f"{name}_{code}", folder):
            QCoreApplication.installTranslator(translator)
